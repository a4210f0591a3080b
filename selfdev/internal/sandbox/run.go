package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev/internal/excerpt"
)

const keptOutput = 16 << 10

// Job is one run of a command.
type Job struct {
	// Command is a line for the system's shell. It starts in [Folders.Work].
	Command string
	// Program, if set, is a program and its arguments, which are run in its place. Env is added to its environment.
	Program, Env []string
	Folders
	Limits
	// SetUp gives the command the network, and lets it write the dependencies. It is for reviewed code only.
	SetUp bool
	// Log is the file that keeps all of the output, masked. It must be out of the command's reach. If empty, none does.
	Log string
}

// Outcome is how a run went.
type Outcome struct {
	ExitCode int
	// Stopped names the limit that ended the run, if one did.
	Stopped string
	// Output is the head and tail of both streams, and the failures between them, masked.
	Output string
	// Truncated says that Output is not all of it.
	Truncated bool
	// Failures are the first lines that say what failed, each after its number in the log. A run that passed has none.
	Failures []string
	Duration time.Duration
}

// Passed reports whether the command ended by itself, with success.
func (o Outcome) Passed() bool { return o.ExitCode == 0 && o.Stopped == "" }

// Run runs the job, and leaves no process of it behind. A command that fails is an outcome, not an error.
func (s *Sandbox) Run(ctx context.Context, job Job) (Outcome, error) {
	job.Limits = job.WithDefaults()
	if err := s.prepare(ctx, job); err != nil {
		return Outcome{}, err
	}
	// The excerpt is made afterwards. It is slow, and what is still in the pipe soon after the exit is lost.
	if job.Log == "" {
		job.Log = job.Run + ".log"
		defer os.Remove(job.Log) //nolint:errcheck // The next run replaces it.
	}
	printed, err := os.OpenFile(job.Log, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return Outcome{}, err
	}
	defer printed.Close()
	masked := secrets.NewWriter(printed, s.policy.Secrets)
	began := time.Now()
	err = s.runWithinLimits(ctx, job, &withoutEscapes{to: masked})
	outcome, kept := Outcome{Duration: time.Since(began)}, excerpt.New(keptOutput)
	_ = masked.Close() // A full disk costs the last line.
	if _, err := io.Copy(kept, io.NewSectionReader(printed, 0, math.MaxInt64)); err != nil {
		return Outcome{}, err
	}
	outcome.Output, outcome.Truncated = plaintext.Block(strings.ReplaceAll(plaintext.Decode([]byte(kept.String())), "\r\n", "\n")), kept.Truncated()
	if reached, ok := errors.AsType[overLimit](err); ok {
		outcome.ExitCode, outcome.Stopped = -1, string(reached)
	} else if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		outcome.ExitCode = exit.ExitCode()
	} else {
		return outcome, err
	}
	outcome.Failures = kept.Failures()
	return outcome, nil
}

func (s *Sandbox) runWithinLimits(ctx context.Context, job Job, output io.Writer) error {
	// The same folder gives the same mark, so that a run also ends what a crash left of the last one.
	mark := fmt.Sprintf("%x", sha256.Sum256([]byte(job.Run)))[:32]
	cmd, monitor := s.command(job), newMonitor(ctx, job, mark)
	running, cancel := context.WithTimeoutCause(ctx, job.Time, overLimit(fmt.Sprintf("it ran longer than %s", job.Time)))
	defer cancel()
	running, stop := context.WithCancelCause(running)
	metered := &meter{to: output, limit: job.OutputBytes, stop: stop}
	cmd.Stdout, cmd.Stderr = metered, metered

	var watching sync.WaitGroup
	watching.Go(func() { monitor.watch(running, stop) })
	err := proc.Run(running, cmd, mark)
	stop(nil)
	watching.Wait()
	if reached, ok := errors.AsType[overLimit](context.Cause(running)); ok {
		return reached
	}
	// A quick run can end before it is measured.
	if reached := monitor.checkDisk(ctx); reached != nil && ctx.Err() == nil {
		return reached
	}
	return err
}

func (s *Sandbox) command(job Job) *exec.Cmd {
	var cmd *exec.Cmd
	// The sandbox's own process gets the cleaned environment too: the command can read it in /proc.
	environment := s.environment(job)
	switch words := job.words(); {
	case s.Kind == Bubblewrap:
		cmd = exec.Command(s.program, append(s.bubblewrapArguments(job), words...)...)
	case s.Kind == Seatbelt:
		cmd = exec.Command(s.program, append([]string{"-p", s.seatbeltProfile(job)}, words...)...)
	case job.Program == nil:
		cmd = proc.Shell(job.Command)
	case runtime.GOOS == "windows":
		cmd, environment = proc.Program(job.Program[0], job.Program[1:]...), append(environment, job.Env...)
	default:
		cmd = exec.Command(words[0], words[1:]...)
	}
	cmd.Dir, cmd.Env = job.Work(), environment
	return cmd
}

// words is what a Unix sandbox starts. The job's variables are set only inside it:
// one such as LD_LIBRARY_PATH would have the sandbox's own program load the agent's code.
func (j Job) words() []string {
	if j.Program == nil {
		return []string{"/bin/sh", "-c", j.Command}
	}
	return slices.Concat([]string{"/usr/bin/env"}, j.Env, j.Program)
}

// meter ends the run when too much is written.
type meter struct {
	to           io.Writer
	total, limit int64
	stop         func(error)
}

func (m *meter) Write(data []byte) (int, error) {
	m.total += int64(len(data))
	if m.total > m.limit {
		m.stop(overLimit(fmt.Sprintf("it printed more than %d bytes", m.limit)))
		return len(data), nil
	}
	return m.to.Write(data)
}

// Folders are the places that a job can write, or that are its own.
type Folders struct {
	// Run is thrown away by the caller after each run. It holds the code, a home and a temporary folder.
	Run string
	// Cache lasts between runs. Unreviewed code writes it, so no trusted build may use it.
	Cache string
	// Dependencies is the home directory of set-up jobs, and read-only for the others.
	Dependencies string
}

// Work is where the caller puts the code.
func (f Folders) Work() string { return filepath.Join(f.Run, "work") }

func (f Folders) home() string { return filepath.Join(f.Run, "home") }
func (f Folders) temp() string { return filepath.Join(f.Run, "tmp") }

func (j Job) writable() []string {
	if j.SetUp {
		return []string{j.Run, j.Cache, j.Dependencies}
	}
	return []string{j.Run, j.Cache}
}

// inside gives the folders as the command sees them.
func (s *Sandbox) inside(f Folders) Folders {
	if s.Kind == Bubblewrap {
		return Folders{Run: "/sandbox/run", Cache: "/sandbox/cache", Dependencies: "/sandbox/dependencies"}
	}
	return f
}

// prepare makes the job's folders. The new home links to whatever set-up left in its own, such as .m2 or .local.
func (s *Sandbox) prepare(ctx context.Context, job Job) error {
	// Each run may add to the cache, so it would otherwise grow without end.
	if size, complete := storedIn(ctx, job.Cache); size > job.Disk || !complete {
		if err := scratch.Remove(job.Cache); err != nil {
			return err
		}
	}
	for _, dir := range []string{job.Work(), job.home(), job.temp(), job.Cache, job.Dependencies} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	fetched, err := os.ReadDir(job.Dependencies)
	for _, entry := range fetched {
		switch name := entry.Name(); name {
		case ".cache", ".config", "Library", "AppData": // Programs expect to write these.
		default:
			// Windows may not allow links, and the variables of the environment do the rest.
			_ = os.Symlink(filepath.Join(s.inside(job.Folders).Dependencies, name), filepath.Join(job.home(), name))
		}
	}
	return err
}
