package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// JobCommand is the first argument of the process that runs a detached job.
const JobCommand = "__job"

// detachedJob is what the process of a job for this machine reads from its stdin.
// If it cannot run the job, it writes the error to its stdout.
type detachedJob struct {
	Letter      letter.Header `json:"letter"`
	Inputs      inputs        `json:"inputs"`
	Confinement *string       `json:"confinement"`
}

// runDetached has another process do [runHere], and follows the job for as long as d says.
func (j *Jobs) runDetached(ctx context.Context, d Dispatch, h letter.Header, files inputs) (Job, error) {
	request, err := json.Marshal(detachedJob{h, files, j.mail.Files.Confinement})
	if err != nil {
		return Job{}, err
	}
	var failure bytes.Buffer
	process, exited, err := j.startSelf("job", bytes.NewReader(request), &failure, JobCommand)
	if err != nil {
		return Job{}, err
	}
	if !d.KeepGoing {
		// This also stops the copying of its inputs, before there is a job to cancel.
		defer context.AfterFunc(ctx, func() { _ = process.Signal(os.Interrupt) })() // Windows has no such signal.
	}
	var told Job
	for deadline := time.Now().Add(d.Wait); ; {
		gone := false
		select {
		case <-exited:
			gone = true
		case <-time.After(PollEvery):
		}
		job, err := j.Get(h.ID)
		switch {
		case gone && !job.State.Final():
			return Job{}, detachedFailure(failure.Bytes())
		case fault.Is(err, fault.NotFound):
			continue // Its inputs are still being copied.
		case err != nil:
			return Job{}, err
		}
		tellEvents(ctx, told, job)
		told = job
		if ctx.Err() != nil && !d.KeepGoing {
			return j.Cancel(context.WithoutCancel(ctx), h.ID)
		}
		if job.State.Final() || ctx.Err() != nil || time.Now().After(deadline) {
			return job, nil
		}
	}
}

// startSelf runs this program again, with the settings' path after args, in a process that outlives this one.
// Its stderr is a file named after role, since writing to a pipe whose reader has gone would end the process.
func (j *Jobs) startSelf(role string, stdin io.Reader, stdout io.Writer, args ...string) (_ *os.Process, exited <-chan struct{}, _ error) {
	crashPath := j.self.Path(layout.Worker(role, layout.WorkerStderr))
	program, err := os.Executable()
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(crashPath), 0o700)); err != nil {
		return nil, nil, err
	}
	crashes, err := os.Create(crashPath)
	if err != nil {
		return nil, nil, err
	}
	defer crashes.Close()
	cmd := exec.Command(program, append(args, j.self.Settings.Path)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, crashes
	exited, err = proc.Detach(cmd)
	return cmd.Process, exited, err
}

func detachedFailure(said []byte) error {
	failure := new(fault.Error)
	if json.Unmarshal(said, failure) != nil {
		return CutOff()
	}
	return failure
}

// RunFromStdin is the work of the process that [JobCommand] starts.
func (j *Jobs) RunFromStdin(ctx context.Context) error {
	var job detachedJob
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return err
	}
	o, err := j.OrderOf(job.Letter)
	if err != nil {
		return err
	}
	j.mail.Files.Confinement = job.Confinement
	_, err = runHere(ctx, j, job.Letter, o, job.Inputs)
	return err
}

// FailingToStdout makes work write its error where [detachedFailure] reads it.
func FailingToStdout(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := work(ctx)
		if err == nil {
			return nil
		}
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(fault.From(err)))
	}
}
