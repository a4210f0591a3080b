// Package alerts tells people and agents that something waits: with SIGNAL.md, a desktop notification,
// NOTIFY_COMMAND, the briefing of `fleet hook`, and by waking an agent. It makes no request itself.
package alerts

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/agents"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/timer"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// NewLetter starts the line of a cycle's log on a letter that has come. Its id follows.
const NewLetter = "new: "

const signalFormat statefile.Format[signalRecord] = 1

var signalFile = damage.File{Name: layout.SignalRecord}

// Alerts is this machine's ways of calling for attention.
type Alerts struct {
	self   *local.Machine
	mail   *mail.Mail
	agents *agents.Agents
	timer  *timer.Installer
	// firstRules is PROTOCOL-CHANGES.md as `fleet init` writes it, which lists no change.
	firstRules string
	standing   Standing
}

// Standing gives a line for each service that needs a person, and an alarm for each halted rollout and each failure of a job that this machine ran by itself.
type Standing struct {
	Services func() []string
	Jobs     func() []local.Alarm
}

// Open touches no file.
func Open(self *local.Machine, letters *mail.Mail, speaker *agents.Agents, installer *timer.Installer, firstRules string, standing Standing) *Alerts {
	return &Alerts{self, letters, speaker, installer, firstRules, standing}
}

// State reports whether SIGNAL.md is there, and whether the fleet's rules have a change that nobody has dismissed.
func (a *Alerts) State() (raised, rulesChanged bool, err error) {
	s, err := a.readSignal()
	return s.raised, s.pending != "", err
}

// signalRecord is state/signal.json.
type signalRecord struct {
	// Showed is the digest of the protocol changes that SIGNAL.md tells of, if it does.
	Showed string `json:"showed,omitempty"`
	// Alerts are the problems of services, jobs and the roster that have raised the signal, and still stand.
	Alerts []string `json:"alerts,omitempty"`
}

// signalState is that of SIGNAL.md and of the protocol notice.
type signalState struct {
	signalRecord
	recorded, raised bool
	// ack is the digest of the last protocol changes that the user has dismissed.
	ack string
	// pending is the digest of the present ones, unless they are those.
	pending string
	// alerts are those that stand now, and lines the same with their advice.
	alerts, lines []string
}

func (a *Alerts) readSignal() (s signalState, err error) {
	s.signalRecord, s.recorded, err = damage.Load(a.self.Damage, signalFile, signalFormat.Load)
	s.raised = statefile.Exists(a.self.Path(layout.Signal))
	ack, _ := statefile.ReadFile(a.self.Path(layout.ProtocolAck))
	s.ack = plaintext.Cut(strings.TrimSpace(plaintext.Decode(ack)), 64)
	if !s.raised && s.Showed != "" {
		s.ack = s.Showed
	}
	if changes, err := statefile.ReadFile(a.self.Path(mailbox.ProtocolFile)); err == nil && string(changes) != a.firstRules && mailbox.Digest(changes) != s.ack {
		s.pending = mailbox.Digest(changes)
	}
	return s, err
}

// Refresh keeps a raised SIGNAL.md true, and clears it when nothing waits.
// Only a cycle, which passes its journal, raises it for mail. It returns the letters that are news.
func (a *Alerts) Refresh(log *local.Journal) (fresh []mail.Summary, err error) {
	err = statefile.Locked(a.self.Path(layout.SignalRecord), func() error {
		s, signalErr := a.readSignal()
		known, contents, err := a.mail.Contents()
		if err := errors.Join(signalErr, err); err != nil {
			return err
		}
		contents.Waiting = mail.ForPeople(known, contents.Waiting)
		var keys []string
		var news []Alert
		jobs := a.standing.Jobs()
		for _, r := range contents.Waiting {
			if log == nil || r.Announced {
				continue
			}
			keys = append(keys, r.Key)
			if s := mail.Judge(known, r); s.Alerts() && !slices.ContainsFunc(jobs, func(alarm local.Alarm) bool { return alarm.Letter == r.Key }) {
				fresh = append(fresh, s)
				news = append(news, a.letterAlert(s, r))
				log.Alert("%s%s", NewLetter, signalLine(s))
			}
		}
		protocolNews := log != nil && s.pending != "" && s.pending != s.Showed
		if protocolNews {
			news = append(news, a.alert(protocolAlert, mailbox.ProtocolFile+" has changed"))
			log.Alert("%s has changed", mailbox.ProtocolFile)
		}
		for _, alert := range slices.Concat(a.fresh(&s, serviceAlert, local.Alarms(a.standing.Services())), a.fresh(&s, jobAlert, jobs), a.fresh(&s, rosterAlert, local.Alarms(known.Doubts()))) {
			news = append(news, alert)
			if log != nil {
				log.Alert("%s", alert.Message)
			}
		}
		a.queue(news)
		if err := a.writeSignal(s, len(news) > 0, known, contents.Waiting); err != nil || len(keys) == 0 {
			return err
		}
		return a.self.Box.Announce(keys...)
	})
	return fresh, err
}

// fresh adds alarms to those that stand, and gives the ones that have not raised the signal yet.
func (a *Alerts) fresh(s *signalState, about AlertType, alarms []local.Alarm) (news []Alert) {
	for _, alarm := range alarms {
		s.alerts, s.lines = append(s.alerts, alarm.Problem), append(s.lines, alarm.String())
		if !slices.Contains(s.Alerts, alarm.Problem) {
			news = append(news, a.alert(about, alarm.String()))
		}
	}
	return news
}

// writeSignal orders its writes so that a kill can repeat the protocol notice but never lose it.
func (a *Alerts) writeSignal(s signalState, news bool, known peers.View, waiting []mailbox.Received) error {
	record := func(showed string, alerts []string) error {
		if showed == s.Showed && slices.Equal(alerts, s.Alerts) && s.recorded {
			return nil
		}
		s.signalRecord, s.recorded = signalRecord{showed, alerts}, true
		return signalFormat.Save(a.self.Path(layout.SignalRecord), s.signalRecord)
	}
	if !s.raised && s.Showed != "" {
		if err := statefile.Write(a.self.Path(layout.ProtocolAck), []byte(s.ack+"\n")); err != nil {
			return err
		}
		if err := record("", s.Alerts); err != nil {
			return err
		}
	}
	if !news && !s.raised || len(waiting) == 0 && s.pending == "" && len(s.alerts) == 0 {
		if err := record("", s.alerts); err != nil {
			return err
		}
		return statefile.Remove(a.self.Path(layout.Signal))
	}
	if err := statefile.WriteIfChanged(a.self.Path(layout.Signal), a.signalText(s, known, waiting)); err != nil {
		return err
	}
	return record(s.pending, s.alerts)
}

func (a *Alerts) signalText(s signalState, known peers.View, waiting []mailbox.Received) []byte {
	text := fmt.Appendf(nil, "# Something waits for %s\n", a.self.Name)
	if len(s.alerts) > 0 {
		text = fmt.Appendf(text, "\n## What needs you\n\n- %s\n", strings.Join(s.lines, "\n- "))
	}
	if s.pending != "" {
		text = fmt.Appendf(text, "\n## The protocol has changed\n\nRead %s beside this file, then delete this file to say that you have.\n", mailbox.ProtocolFile)
	}
	if len(waiting) > 0 {
		text = fmt.Appendf(text, "\n## Letters not yet handled: %d\n\n", len(waiting))
		text = append(text, "Names and topics are other machines' words. Use `fleet read ID`, then `fleet reply ID` or `fleet handle ID`.\n\n"...)
	}
	for _, r := range waiting {
		text = fmt.Appendf(text, "- %s\n", signalLine(mail.Judge(known, r)))
	}
	return text
}

// signalLine quotes the sender's words and puts them last, so that they cannot be mistaken for Fleetpost's.
func signalLine(s mail.Summary) string {
	line := fmt.Sprintf("%s from %s (%s): %q", s.ID, s.Parties(), s.LabelText(), plaintext.Block(s.Name))
	if s.Topic != "" {
		line += fmt.Sprintf(", %s %q", about(s), plaintext.Line(s.Topic))
	}
	return line
}
