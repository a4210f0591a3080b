package alerts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/alerts/notify"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	// commandTimeout is for one alert. roundTimeout is when a cycle starts no more, and leaves them to the next.
	commandTimeout = 10 * time.Second
	roundTimeout   = 20 * time.Second
	// lastStart is how long after the end of its wait a hook still starts one.
	lastStart    = time.Second
	maxTries     = 3
	maxUnsent    = 1000
	maxAlertText = 2000

	notificationsFormat statefile.Format[notifications] = 1
)

var notificationsFile = damage.File{Name: layout.Notifications}

// AlertType says what an alert is about.
type AlertType string

const (
	letterAlert   AlertType = "letter"
	serviceAlert  AlertType = "service"
	jobAlert      AlertType = "job"
	rosterAlert   AlertType = "roster"
	protocolAlert AlertType = "protocol"
)

// Alert is one thing that has raised the signal, as NOTIFY_COMMAND gets it.
type Alert struct {
	Type    AlertType `json:"type"`
	Machine string    `json:"machine"`
	Time    time.Time `json:"time"`
	// Message is one line for a person.
	Message string `json:"message"`
	// Summary and Text, which is the start of what its writer said, are only for a letter.
	*mail.Summary
	Text string `json:"text,omitempty"`
}

func (a *Alerts) alert(about AlertType, message string) Alert {
	return Alert{Type: about, Machine: a.self.Name, Time: time.Now().UTC().Truncate(time.Second), Message: message}
}

func (a *Alerts) letterAlert(s mail.Summary, r mailbox.Received) Alert {
	alert := a.alert(letterAlert, fmt.Sprintf("New %s %s from %s (%s): %s", s.What(), s.ID, s.Parties(), s.LabelText(), plaintext.Cut(plaintext.Line(cmp.Or(s.Topic, s.Name)), 200)))
	alert.Summary = &s
	if a.self.Settings.NotifyCommand != "" {
		alert.Text = strings.Clone(plaintext.Cut(plaintext.Block(letter.Words(a.self.Box.Peek(r))), maxAlertText))
	}
	return alert
}

// notifications is state/notify.json.
type notifications struct {
	Unsent []unsent `json:"unsent"`
	// Failure is why the last run of the command failed, if it did.
	Failure string `json:"failure,omitempty"`
}

type unsent struct {
	ID    string `json:"id"`
	Alert Alert  `json:"alert"`
	Tries int    `json:"tries,omitempty"`
}

func (a *Alerts) notifications() notifications {
	if a.self.Settings.NotifyCommand == "" {
		return notifications{}
	}
	n, _, err := damage.Load(a.self.Damage, notificationsFile, notificationsFormat.Load)
	if err != nil {
		n.Failure = a.self.Explain(err)
	}
	return n
}

// queue keeps alerts until NOTIFY_COMMAND has taken them. It is called before they count as told, so a kill can repeat one but not lose it.
func (a *Alerts) queue(alerts []Alert) {
	if len(alerts) == 0 || a.self.Settings.NotifyCommand == "" {
		return
	}
	// The signal must be raised even if this fails, and status tells of a file that cannot be used.
	_ = damage.Update(a.self.Damage, notificationsFile, notificationsFormat, func(n *notifications) error {
		for _, alert := range alerts {
			n.Unsent = append(n.Unsent, unsent{ID: letter.NewID(), Alert: alert})
		}
		n.Unsent = n.Unsent[max(len(n.Unsent)-maxUnsent, 0):]
		return nil
	})
}

// HasUnsent reports whether [Alerts.Notify] has alerts left for NOTIFY_COMMAND.
func (a *Alerts) HasUnsent() bool { return len(a.notifications().Unsent) > 0 }

// Warnings says so if NOTIFY_COMMAND failed the last time that it ran.
func (a *Alerts) Warnings() []string {
	if failure := a.notifications().Failure; failure != "" {
		return []string{"NOTIFY_COMMAND failed, so an alert may not have reached you: " + failure}
	}
	return nil
}

// Notify shows the fresh letters on the desktop, and gives the queued alerts to NOTIFY_COMMAND.
// That goes on for a moment if ctx ends, as it does when one of those letters wakes an agent.
func (a *Alerts) Notify(ctx context.Context, fresh []mail.Summary) {
	notifyDesktop(ctx, fresh)
	round, stop := context.WithTimeout(context.WithoutCancel(ctx), roundTimeout)
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastStart, stop) })()
	tried := make(map[string]bool)
	// An alert that is queued while the lock is held starts no round of its own, hence the loop.
	for again := true; again && round.Err() == nil; {
		again = a.runRound(round, tried)
	}
}

// runRound gives the command the alerts that are not yet tried, and reports whether to look for more. The end of ctx stops no run that has begun.
func (a *Alerts) runRound(ctx context.Context, tried map[string]bool) (again bool) {
	untried := func() []unsent {
		return slices.DeleteFunc(a.notifications().Unsent, func(u unsent) bool { return tried[u.ID] })
	}
	if len(untried()) == 0 {
		return false
	}
	unlock, _ := statefile.TryLock(a.self.Path(layout.NotifyLock)) // Its holder runs them. The doctor tells of a lock that cannot be had.
	if unlock == nil {
		return false
	}
	defer unlock()
	outcomes := make(map[string]error)
	var failure error
	for _, u := range untried() {
		if !errors.Is(failure, errHung) { // After that, the rest count as tried, or each would hold up a cycle of its own.
			if ctx.Err() != nil {
				break
			}
			failure = a.runCommand(context.WithoutCancel(ctx), u.Alert)
		}
		outcomes[u.ID], tried[u.ID] = failure, true
	}
	return a.recordOutcomes(outcomes) == nil && failure == nil
}

func (a *Alerts) recordOutcomes(outcomes map[string]error) error {
	return damage.Update(a.self.Damage, notificationsFile, notificationsFormat, func(n *notifications) error {
		var left []unsent
		n.Failure = ""
		for _, u := range n.Unsent {
			err, tried := outcomes[u.ID]
			if err != nil {
				u.Tries, n.Failure = u.Tries+1, err.Error()
			}
			if !tried || err != nil && u.Tries < maxTries {
				left = append(left, u)
			}
		}
		n.Unsent = left
		return nil
	})
}

var errHung = fmt.Errorf("it was stopped after %s", commandTimeout)

// runCommand gives the alert on stdin alone, so that no shell ever reads another machine's words.
func (a *Alerts) runCommand(ctx context.Context, alert Alert) error {
	input, err := json.Marshal(alert)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, errHung)
	defer cancel()
	complaint := clip.New(300)
	masked := secrets.NewWriter(complaint, a.self.Secrets())
	cmd := proc.Shell(a.self.Settings.NotifyCommand)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(input, '\n')), masked
	home, _ := os.UserHomeDir() // With no home, it stays in ours.
	cmd.Dir = cmp.Or(a.self.Settings.NotifyDir, home)
	err = errors.Join(proc.Run(ctx, cmd, ""), masked.Close())
	if said := strings.TrimSpace(plaintext.Line(complaint.String())); err != nil && said != "" {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

// notifyDesktop shows one notification for the letters that a cycle has brought.
func notifyDesktop(ctx context.Context, fresh []mail.Summary) {
	if len(fresh) == 0 {
		return
	}
	first := fresh[0]
	body := fmt.Sprintf("From %s (%s): %s", first.Parties(), first.LabelText(), plaintext.Cut(plaintext.Line(cmp.Or(first.Topic, first.Name)), 120))
	if len(fresh) > 1 {
		body += fmt.Sprintf(", and %d more", len(fresh)-1)
	}
	notify.Desktop(ctx, "Fleetpost: new mail", body)
}
