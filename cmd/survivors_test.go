package cmd_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

// survivors are two machines that live through one trial after another. All but the
// killed commands go through MCP, which spares starting a program for each.
type survivors struct {
	t           *testing.T
	remote      *loopback.Remote
	laptop      *machine
	here, there agent // on the laptop, and on the desktop
	// reachedRemote says that no kill comes before the first request, and so before the local change.
	reachedRemote bool

	topic   string // the present trial's
	round   int
	handled map[string]int // letters, by machine
}

func newSurvivors(t *testing.T, remote *loopback.Remote) *survivors {
	laptop, desktop := pair(t, remote)
	return &survivors{
		t: t, remote: remote, laptop: laptop, handled: map[string]int{},
		here: laptop.connect(newerProtocol), there: desktop.connect(newerProtocol),
	}
}

// try runs a trial, which handles all its mail, and then looks for anything lost, doubled or left over.
func (s *survivors) try(trial func(*survivors, killer), kill killer) {
	s.round++
	s.topic = fmt.Sprint("Round ", s.round)
	trial(s, kill)
	for _, name := range []string{"laptop", "desktop"} {
		wantFiles(s.t, inbox(s.remote, name), 0)
		wantFiles(s.t, shared(s.remote, name, "inbox", "handled"), s.handled[name])
	}
	wantFiles(s.t, shared(s.remote, ".pulse"), 2)
	wantFiles(s.t, s.laptop.local("inbox"), 0)
}

func (s *survivors) send(kill killer) {
	kill(sendArgs("desktop", s.topic, "Build main")...)
	accepted := s.sent()
	if len(accepted) > 1 || len(accepted) == 0 && s.reachedRemote {
		s.t.Fatalf("one send gave the letters %v", accepted)
	}
	s.syncClean(s.here)
	s.finish(s.there, accepted...)
}

// cycle has everything to do: to send, to fetch, to move to handled/ and to publish.
func (s *survivors) cycle(kill killer) {
	done := s.receive()
	incoming := s.ask(s.there, "laptop")
	var outgoing string
	offline(s.remote, func() {
		outgoing = s.ask(s.here, "desktop")
		call[fleet.Handling](s.here, "fleet_handle", arguments{"name": done})
		s.handled["laptop"]++
	})
	testkit.Must(s.t, os.WriteFile(s.laptop.local("self", "capabilities.md"), []byte(s.topic), 0o600))

	kill("sync")

	status := s.syncClean(s.here)
	wantWaiting(s.t, status, incoming)
	wantState(s.t, status, outgoing, mailbox.Pending)
	if signal, err := os.ReadFile(s.laptop.local("SIGNAL.md")); !strings.Contains(string(signal), incoming) {
		s.t.Fatalf("SIGNAL.md does not tell of the new letter: %v\n%s", err, signal)
	}
	s.handleAll(s.here, status)
	s.finish(s.there, outgoing)
	if page := call[fleet.MachineCapabilities](s.there, "fleet_capabilities", arguments{"machine": "laptop"}); *page.Capabilities != s.topic {
		s.t.Fatalf("the desktop has the page %q, want %q", *page.Capabilities, s.topic)
	}
}

func (s *survivors) handle(kill killer) {
	request := s.receive()
	kill("handle", request)
	s.settle(request)
	wantState(s.t, s.syncClean(s.there), request, mailbox.Handled)
}

// reply both answers and handles, or does neither.
func (s *survivors) reply(kill killer) {
	request := s.receive()
	kill("reply", request, "--text", "Built it")
	answers := s.sent()
	if handled := s.settle(request); handled != (len(answers) == 1) || len(answers) > 1 {
		s.t.Fatalf("the request is handled: %t, and its answers are %v", handled, answers)
	}
	s.finish(s.there, answers...)
}

// settle reports whether the killed command handled the request, and if not, handles it.
func (s *survivors) settle(request string) (handled bool) {
	handled = s.status(s.here).PendingCount == 0
	status := s.syncClean(s.here)
	switch {
	case handled:
		wantWaiting(s.t, status)
		s.handled["laptop"]++
	case s.reachedRemote:
		s.t.Fatal("the remote was tried before the letter was handled here")
	default:
		wantWaiting(s.t, status, request)
		s.handleAll(s.here, status)
	}
	if _, err := os.Stat(s.laptop.local("SIGNAL.md")); err == nil {
		s.t.Fatal("SIGNAL.md is still raised")
	}
	return handled
}

func (s *survivors) ask(from agent, to string) (id string) {
	return call[fleet.Receipt](from, "fleet_send_request", requestTo(to, s.topic, "Build main")).ID
}

// receive gives a letter that waits on the laptop.
func (s *survivors) receive() (id string) {
	id = s.ask(s.there, "laptop")
	wantWaiting(s.t, s.syncClean(s.here), id)
	return id
}

// sent gives the letters that the laptop has accepted in this trial.
func (s *survivors) sent() (ids []string) {
	for _, send := range s.status(s.here).OutstandingSends {
		if strings.TrimPrefix(send.Topic, "Re: ") == s.topic {
			ids = append(ids, send.ID)
		}
	}
	return ids
}

// finish checks that just these letters arrive, and handles them.
func (s *survivors) finish(on agent, ids ...string) {
	status := s.syncClean(on)
	wantWaiting(s.t, status, ids...)
	s.handleAll(on, status)
}

func (s *survivors) handleAll(on agent, status fleet.Status) {
	for _, letter := range status.PendingRequests {
		call[fleet.Handling](on, "fleet_handle", arguments{"name": letter.ID})
		s.handled[status.Machine]++
	}
}

func (s *survivors) status(on agent) fleet.Status {
	return call[fleet.Status](on, "fleet_status", arguments{"limit": 500})
}

// syncClean runs one cycle, which must leave nothing to a second one or to a person.
func (s *survivors) syncClean(on agent) fleet.Status {
	call[fleet.SyncResult](on, "fleet_sync", nil)
	status := s.status(on)
	if status.QueuedCount+status.UnfiledCount > 0 || len(status.Warnings) > 0 ||
		slices.ContainsFunc(status.OutstandingSends, func(o fleet.OutstandingSend) bool { return o.State == mailbox.Missing }) {
		s.t.Fatalf("after a cycle: %+v", status)
	}
	return status
}
