//go:build unix

package proc

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// detachedVariable holds the pid of the process that called [Detach]. That tells its
// detached child from the children of that child, who inherit the variable.
const detachedVariable = "FLEETPOST_DETACHED_BY"

func startGroup(cmd *exec.Cmd) (kill func(), err error) {
	if err := StartSession(cmd); err != nil {
		return nil, err
	}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, nil
}

// StartSession starts cmd in a session of its own. That takes the terminal away, so no program can stop to ask on it.
func StartSession(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	return cmd.Start()
}

// SessionOf gives the session of a process, or -1 if it has ended.
func SessionOf(pid int32) int32 {
	session, err := unix.Getsid(int(pid))
	if err != nil {
		return -1
	}
	return int32(session)
}

func startDetached(cmd *exec.Cmd) error {
	// Go's own files close on exec, but not those that we were started with, such as the lock of flock(1).
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	cmd.Env = append(cmd.Env, detachedVariable+"="+strconv.Itoa(os.Getpid()))
	return StartSession(cmd)
}

// withDescendants adds to tree those of the others that descend from it and were not detached.
func withDescendants(tree, others []*process.Process) []*process.Process {
	children := make(map[int32][]*process.Process)
	for _, p := range others {
		if parent, err := p.Ppid(); err == nil {
			children[parent] = append(children[parent], p)
		}
	}
	for i := 0; i < len(tree); i++ {
		parent := tree[i].Pid
		for _, child := range children[parent] {
			if !hasVariable(child, detachedVariable, strconv.Itoa(int(parent))) {
				tree = append(tree, child)
			}
		}
		delete(children, parent)
	}
	return tree
}

// Parent is the process that started this one.
type Parent struct{ pid int }

// WatchParent begins to watch it, until [Parent.Close].
func WatchParent() Parent { return Parent{os.Getppid()} }

// Gone reports whether it has ended.
func (p Parent) Gone() bool { return os.Getppid() != p.pid }

// Close ends the watch.
func (Parent) Close() {}

// Shell runs a command line in the system's shell.
func Shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }
