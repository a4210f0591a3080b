//go:build unix

package watcher_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/actortest"
)

// guardRole is the first argument of a keeper's guard, which is a shell.
const guardRole = "-c"

// describe gives the first argument of a keeper or an actor, and the first word of an actor's part.
func describe(p *ps.Process) (role, version string) {
	args, _ := p.CmdlineSlice()
	cwd, _ := p.Cwd()
	part, _ := os.ReadFile(filepath.Join(cwd, "part"))
	version, _, _ = strings.Cut(string(part), " ")
	return append(args, "", "")[1], version
}

// running reads as "keeper, web v1". It leaves out guards, and the copy of a keeper that is about to become one.
func (r *rig) running() string {
	var list []string
	for _, p := range actortest.Processes(r.config.Dir) {
		if role, version := describe(p); role != guardRole && role != "" && !isFork(p) {
			list = append(list, strings.TrimSpace(role+" "+version))
		}
	}
	slices.Sort(list)
	return strings.Join(list, ", ")
}

func isFork(p *ps.Process) bool {
	parent, _ := p.Ppid() // One that has ended has none.
	theirs, _ := describe(&ps.Process{Pid: parent})
	ours, _ := describe(p)
	return theirs == "keeper" && (ours == "keeper" || ours == guardRole)
}

// processes gives the rig's own whose description begins so.
func (r *rig) processes(which string) []*ps.Process {
	return slices.DeleteFunc(actortest.Processes(r.config.Dir), func(p *ps.Process) bool {
		role, version := describe(p)
		return !strings.HasPrefix(role+" "+version, which)
	})
}

// kill fails the test unless there is such a process to kill.
func (r *rig) kill(which string) {
	r.t.Helper()
	if !r.signal(syscall.SIGKILL, which) {
		r.t.Errorf("there was no %q to kill", which)
	}
}

// signal waits for those processes to end, and reports whether it reached any.
func (r *rig) signal(signal syscall.Signal, which string) (landed bool) {
	for _, p := range r.processes(which) {
		landed = p.SendSignal(signal) == nil || landed
		// Its sockets stay open until the last of its threads has gone.
		testkit.EventuallyEqual(r.t, true, func() bool {
			status, err := (&ps.Process{Pid: p.Pid}).Status()
			threads, _ := (&ps.Process{Pid: p.Pid}).NumThreads()
			return err != nil || slices.Contains(status, ps.Zombie) && threads <= 1
		})
	}
	return landed
}

// killKeeperForGood halts keepers and guards first, so that neither sees the other's end.
func (r *rig) killKeeperForGood() {
	for len(r.processes("keeper"))+len(r.processes(guardRole)) > 0 {
		for _, which := range []string{"keeper", guardRole} {
			for _, p := range r.processes(which) {
				_ = p.SendSignal(syscall.SIGSTOP)
			}
		}
		r.signal(syscall.SIGKILL, guardRole)
		r.signal(syscall.SIGKILL, "keeper")
	}
}

// killEverything is a power cut.
func (r *rig) killEverything() {
	for len(r.processes("")) > 0 {
		r.killKeeperForGood()
		r.signal(syscall.SIGKILL, "")
	}
}
