package runtimes

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// runs reports whether the leader's pid is still that of the same process.
func (l leader) runs() bool {
	// The system derives a start time from the time of boot, which it gives to the second.
	const toleranceMillis = 1500
	created, err := (&ps.Process{Pid: l.Pid}).CreateTime()
	return err == nil && max(created-l.Created, l.Created-created) < toleranceMillis
}

// Sweep ends what earlier keepers of the service spawned.
func (p process) Sweep(_ context.Context, spared ...Handle) (failure error) {
	leftovers := search{mark: p.markPrefix(), spared: spared}
	entries, _ := os.ReadDir(p.recordsDir()) // There is none before the first start.
	var records []string
	for _, entry := range entries {
		if slices.ContainsFunc(spared, func(h Handle) bool { return entry.Name() == h.ID+".json" }) {
			continue
		}
		record := filepath.Join(p.recordsDir(), entry.Name())
		if recorded, _, err := leaderFormat.Load(record); err == nil && recorded.runs() {
			leftovers.sessions = append(leftovers.sessions, recorded.Pid)
		}
		records = append(records, record)
	}
	endProcesses(leftovers)
	for _, record := range records {
		failure = errors.Join(failure, statefile.Remove(record))
	}
	return failure
}

// search finds the processes of those sessions, and those whose mark begins so, but for the spared instances'.
type search struct {
	mark     string
	sessions []int32
	spared   []Handle
}

func (s search) isMark(entry string) bool {
	return strings.HasPrefix(entry, s.mark) && !slices.ContainsFunc(s.spared, func(h Handle) bool { return entry == s.mark+h.ID })
}

func (s search) find() (found []*ps.Process) {
	marked := func(p *ps.Process) bool {
		environment, _ := p.Environ() // Another user's cannot be read, and is not ours.
		return slices.ContainsFunc(environment, s.isMark)
	}
	pids, err := ps.Pids()
	if err != nil {
		pids = s.sessions
	}
	for _, pid := range pids {
		if p := (&ps.Process{Pid: pid}); (slices.Contains(s.sessions, proc.SessionOf(pid)) || marked(p)) && !ended(p) {
			found = append(found, p)
		}
	}
	return found
}

func endProcesses(s search) {
	left := s.find()
	for _, p := range left {
		_ = p.Terminate() // It may have ended by itself.
	}
	for deadline := time.Now().Add(stopGrace); len(left) > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		left = slices.DeleteFunc(left, ended)
	}
	// A process may fork while the others are being killed.
	for range 100 {
		left = s.find()
		if len(left) == 0 {
			return
		}
		for _, p := range left {
			_ = p.Kill()
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// ended counts a process that nobody has waited for yet, as under an init that reaps no orphans.
func ended(p *ps.Process) bool {
	status, err := p.Status()
	return err != nil || slices.Contains(status, ps.Zombie)
}
