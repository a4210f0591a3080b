package alerts

import (
	"context"
	"maps"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const wakeFormat statefile.Format[wakeRecord] = 1

// wakeRecord is state/wake.json.
type wakeRecord struct {
	// Waiters has the deadline of each session's latest wait, which also identifies that wait.
	Waiters map[string]time.Time `json:"waiters"`
	// Told names the waiting letters that have woken an agent.
	Told []string `json:"told"`
}

func (a *Alerts) wakePath() string { return a.self.Path(layout.Wake) }

// withWakeRecord runs work under the record's lock. A damaged record counts as empty,
// which at worst lets a letter wake an agent twice.
func (a *Alerts) withWakeRecord(work func(wakeRecord) error) error {
	return statefile.Locked(a.wakePath(), func() error {
		record, _, err := wakeFormat.Load(a.wakePath())
		if err != nil && !fault.Is(err, fault.Damaged) {
			return err
		}
		if record.Waiters == nil {
			record.Waiters = make(map[string]time.Time)
		}
		return work(record)
	})
}

// Wake runs cycles until a letter waits that has woken no agent yet, and gives the briefing. So each
// letter wakes one agent once. The briefing is empty if the wait ends otherwise: the time ran out,
// the session began a newer wait, or the process that started this one has gone.
func (a *Alerts) Wake(ctx context.Context, session string, timeout time.Duration) (Briefing, error) {
	parent := proc.WatchParent()
	defer parent.Close()
	deadline := time.Now().Add(timeout)
	if err := a.withWakeRecord(func(record wakeRecord) error {
		maps.DeleteFunc(record.Waiters, func(_ string, until time.Time) bool { return time.Since(until) > 0 })
		record.Waiters[session] = deadline
		return wakeFormat.Save(a.wakePath(), record)
	}); err != nil {
		return Briefing{}, err
	}
	woken := false
	_, err := a.self.WhileCycling(ctx, timeout, func(int) (over bool, err error) {
		err = a.withWakeRecord(func(record wakeRecord) (err error) {
			// If the record has lost this session, there is no newer wait to give way to.
			latest, found := record.Waiters[session]
			over = found && !latest.Equal(deadline) || parent.Gone()
			if !over {
				woken, err = a.claimNews(record)
			}
			return err
		})
		return over || woken, err
	})
	if err != nil || !woken {
		return Briefing{}, err
	}
	return a.Briefing()
}

// claimNews marks every waiting letter as told, and reports whether any that may wake an agent was not.
func (a *Alerts) claimNews(record wakeRecord) (bool, error) {
	known, contents, err := a.mail.Contents()
	if err != nil {
		return false, err
	}
	told := make(map[string]bool)
	for _, mark := range record.Told {
		told[mark] = true
	}
	var waiting []string
	news := false
	for _, r := range mail.ForPeople(known, contents.Waiting) {
		s := mail.Judge(known, r)
		mark := s.ID + " " + s.Name
		waiting = append(waiting, mark)
		news = news || !told[mark] && s.Wakes()
	}
	if !news {
		return false, nil
	}
	record.Told = waiting
	return true, wakeFormat.Save(a.wakePath(), record)
}
