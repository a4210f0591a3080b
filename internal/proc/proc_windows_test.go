package proc_test

import (
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// A program whose parent ended long ago still names that pid, which may have passed to one of ours.
// No test can make Windows reuse a pid, but it can choose which pid a program names.
func TestProgramThatOnlyNamesOursAsItsParentIsSpared(t *testing.T) {
	s := newStage(t)
	ours := s.actor("parent", "stay")
	ours.Env = append(ours.Environ(), "FLEETPOST_RUN="+s.mark())
	start(t, ours)
	s.awaitStart(t, "parent")

	bystander := s.actor("child", "stay")
	testkit.Must(t, ours.Process.WithHandle(func(handle uintptr) {
		bystander.SysProcAttr = &syscall.SysProcAttr{ParentProcess: syscall.Handle(handle)}
		start(t, bystander)
	}))
	s.awaitStart(t, "child")
	if named, err := (&process.Process{Pid: int32(bystander.Process.Pid)}).Ppid(); int(named) != ours.Process.Pid {
		t.Fatalf("the bystander's parent is %d, want %d: %v", named, ours.Process.Pid, err)
	}

	proc.KillMarked(s.mark())
	s.awaitEnd(t, "parent")
	s.survived(t, "child")
}

func TestChildNoticesAParentThatWentBeforeItLooked(t *testing.T) {
	s := newStage(t)
	testkit.Must(t, s.actor("parent", "latecomer").Run())
	s.awaitStart(t, "child")
	testkit.Must(t, s.say("go"))
	s.awaitEnd(t, "child")
}

func TestDetachStartsItsProgramInAJobThatCannotBeLeft(t *testing.T) {
	s := newStage(t)
	job, err := windows.CreateJobObject(nil, nil)
	testkit.Must(t, err)
	defer func() { testkit.Must(t, windows.CloseHandle(job)) }()
	parent := s.actor("parent", "pause", "detach", "stay")
	start(t, parent)
	testkit.Must(t, parent.Process.WithHandle(func(handle uintptr) { testkit.Must(t, windows.AssignProcessToJobObject(job, windows.Handle(handle))) }))
	testkit.Must(t, s.say("go"))
	s.awaitStart(t, "child")

	// That the child ends with the job shows that it was not let out.
	testkit.Must(t, windows.TerminateJobObject(job, 1))
	s.awaitEnd(t, "parent", "child")
}
