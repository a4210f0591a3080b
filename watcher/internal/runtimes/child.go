package runtimes

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const leaderFormat statefile.Format[leader] = 1

// child is a program that runs in a session of its own.
type child struct {
	leader
	id string
	// mark finds its processes after they have left their session, or lost their keeper.
	mark, record string
	pipe         *os.File
	exited, read chan struct{}
	// state is set before exited closes, unless another keeper started the program.
	state *os.ProcessState
}

// leader finds a session whose programs overwrite their environment, as nginx and PostgreSQL do.
// A pid alone may have passed to another process.
type leader struct {
	Pid     int32 `json:"pid"`
	Created int64 `json:"created"`
}

func (s site) recordsDir() string {
	if s.once != "" {
		return filepath.Join(s.onceDir(), "running")
	}
	return filepath.Join(s.root, "services", s.Service, "running")
}

func (s site) newChild(id string, pipe *os.File) *child {
	return &child{
		id: id, pipe: pipe, exited: make(chan struct{}), read: make(chan struct{}),
		mark: s.markPrefix() + id, record: filepath.Join(s.recordsDir(), id+".json"),
	}
}

func (s site) markPrefix() string { return proc.InstanceVariable + "=" + s.owner() + "/" }

func (s site) spawn(cmd *exec.Cmd, output io.Writer) (*child, error) {
	// With a pipe of our own, Wait returns when the program exits, whoever else holds its output.
	pipe, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	c := s.newChild(rand.Text(), pipe)
	cmd.Stdout, cmd.Stderr, cmd.Env = sink, sink, append(cmd.Env, c.mark)
	if err := proc.StartSession(cmd); err != nil {
		return nil, errors.Join(proc.WhyNotStarted(cmd, err), pipe.Close())
	}
	c.Pid = int32(cmd.Process.Pid)
	// A full disk must not keep a service down, and the mark finds most programs without this.
	c.Created, err = (&ps.Process{Pid: c.Pid}).CreateTime()
	if err == nil {
		_ = leaderFormat.Save(c.record, c.leader)
	}
	go c.relay(output)
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // Exit reports it.
		c.state = cmd.ProcessState
	}()
	return c, nil
}

func (c *child) relay(output io.Writer) {
	defer close(c.read)
	_, _ = io.Copy(output, c.pipe) // It ends when the pipe is closed.
}

// adopt goes on with a program that another keeper spawned, whose output comes through pipe.
func (s site) adopt(h Handle, pipe *os.File, output io.Writer) (*child, error) {
	if !h.runs() {
		return nil, errors.New("it has ended")
	}
	c := s.newChild(h.ID, pipe)
	c.leader = h.leader
	go c.relay(output)
	go c.pollExit()
	return c, nil
}

// pollExit polls, since only a parent can wait for a process. It polls faster once the output has ended.
func (c *child) pollExit() {
	const maxPause = time.Second
	defer close(c.exited)
	for pause, read := maxPause, c.read; !ended(&ps.Process{Pid: c.Pid}); pause = min(2*pause, maxPause) {
		select {
		case <-read:
			pause, read = 5*time.Millisecond, nil
		case <-time.After(pause):
		}
	}
}

// Exited closes when the program has ended.
func (c *child) Exited() <-chan struct{} { return c.exited }

// Exit says how the program ended, once it has. asked is true if it ended as programs do at a shutdown.
func (c *child) Exit() (asked bool, how error) {
	state := c.state
	if state == nil {
		return true, errors.New("it exited")
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	asked = state.Success() || status.Signaled() && status.Signal() == syscall.SIGTERM || state.ExitCode() == 128+int(syscall.SIGTERM)
	return asked, fmt.Errorf("it exited (%s)", state)
}

func (c *child) end() error {
	endProcesses(search{mark: c.mark, sessions: []int32{c.Pid}})
	<-c.exited
	select {
	case <-c.read:
	case <-time.After(time.Second): // A process that could not be found still holds the pipe.
	}
	err := c.pipe.Close()
	<-c.read
	return errors.Join(err, statefile.Remove(c.record))
}

// command finds the program on the PATH of the environment given, where [exec.Command] would use our own.
func command(dir string, environment, argv []string) (*exec.Cmd, error) {
	cmd := &exec.Cmd{Path: argv[0], Args: argv, Dir: dir, Env: slices.Clone(environment)}
	if strings.Contains(argv[0], "/") {
		return cmd, nil
	}
	for _, folder := range filepath.SplitList(variable(environment, "PATH")) {
		if path, err := exec.LookPath(filepath.Join(folder, argv[0])); err == nil && filepath.IsAbs(path) {
			cmd.Path = path
			return cmd, nil
		}
	}
	return nil, fmt.Errorf("%s is not on the PATH", argv[0])
}
