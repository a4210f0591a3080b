package alerts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/alerts/notify"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
)

const briefingLetters = 10

// Briefing is what an agent should know at start-up. Text is empty if that is nothing.
type Briefing struct {
	Text         string `json:"text"`
	PendingCount int    `json:"pending_count"`
	TimerStopped bool   `json:"timer_stopped"`
}

// Briefing goes into an agent's context unasked. So the only words of other machines in it are the topics
// of verified letters from machines that may wake it. Of many letters it lists the newest.
func (a *Alerts) Briefing() (Briefing, error) {
	known, contents, mailErr := a.mail.Contents()
	last, cycleErr := a.self.LastCycle()
	_, rulesChanged, signalErr := a.State()
	if err := errors.Join(mailErr, cycleErr, signalErr); err != nil {
		return Briefing{}, err
	}
	waiting := mail.ForPeople(known, contents.Waiting)
	lines := letterLines(known, waiting)
	if len(known.OwnerTasks()) > 0 {
		lines = append(lines, "Fleetpost: this machine needs its owner, after a restored backup or a damaged file, and jobs may be held up. Show your user what `fleet doctor` says, and leave the fix to them.")
	}
	if len(known.Doubts()) > 0 {
		lines = append(lines, "Fleetpost: a machine's place in the roster is in doubt. Show your user what `fleet roster` says, and leave the choice to them.")
	}
	if rulesChanged {
		lines = append(lines, "Fleetpost: the fleet's rules have changed. See "+a.self.Path(mailbox.ProtocolFile)+".")
	}
	idle, stopped := a.timer.Stopped()
	if stopped {
		lines = append(lines, fmt.Sprintf("Fleetpost: no cycle has run for %s, so the timer seems to have stopped and mail may be waiting. Run `fleet sync`, and see `fleet doctor`.", idle))
	} else if last.Failure != nil {
		lines = append(lines, fmt.Sprintf("Fleetpost: the last cycle failed (%s), so mail may be waiting. See `fleet status`.", last.Failure.Code))
	}
	return Briefing{strings.Join(lines, "\n"), len(waiting), stopped}, nil
}

func letterLines(known peers.View, waiting []mailbox.Received) []string {
	if len(waiting) == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("Fleetpost: letters waiting for %s: %d. Read one with `fleet read ID` or fleet_read_request.", known.Self.Name, len(waiting))}
	earlier := max(len(waiting)-briefingLetters, 0)
	for _, r := range waiting[earlier:] {
		s := mail.Judge(known, r)
		line := fmt.Sprintf("- %s from %s (%s)", s.ID, s.Sender(), s.LabelText())
		if s.Believed() && s.Wakes() {
			line += fmt.Sprintf(", about %q", plaintext.Cut(plaintext.Line(s.Topic), 100))
		}
		lines = append(lines, line)
	}
	if earlier > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more that came earlier: see `fleet status`", earlier))
	}
	return lines
}

// NotifyDesktop shows one notification for the letters that a cycle has brought.
func NotifyDesktop(ctx context.Context, fresh []mail.Summary) {
	if len(fresh) == 0 {
		return
	}
	first := fresh[0]
	body := fmt.Sprintf("From %s (%s): %s", first.Sender(), first.LabelText(), plaintext.Cut(plaintext.Line(cmp.Or(first.Topic, first.Name)), 120))
	if len(fresh) > 1 {
		body += fmt.Sprintf(", and %d more", len(fresh)-1)
	}
	notify.Desktop(ctx, "Fleetpost: new mail", body)
}
