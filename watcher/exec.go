package watcher

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gofrs/flock"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

const (
	// pinsDir has a lock for each build, which the commands that run in that build share.
	pinsDir  = "pins"
	pinRetry = 10 * time.Millisecond
)

// ExecRequest asks for a command to be run once in a service's setting.
type ExecRequest struct {
	Service string
	// Command is a program and its arguments. No shell reads them.
	Command []string
}

// Check needs no watcher, so that a request can be refused before it is sent.
func (r ExecRequest) Check() error {
	if err := manifest.CheckName(r.Service); err != nil {
		return err
	}
	if len(r.Command) == 0 || r.Command[0] == "" {
		return fault.New(fault.BadInput, "there is no command to run in %s", r.Service).Fix("Give it after --, as in `fleet exec %s -- ls -l`.", r.Service)
	}
	if slices.ContainsFunc(r.Command, func(word string) bool { return !utf8.ValidString(word) || strings.Contains(word, "\x00") }) {
		return fault.New(fault.BadInput, "a word of the command is not text").Fix("Write it in UTF-8, with no NUL.")
	}
	return nil
}

// Exec runs a command with the build, environment, secrets and data of a service's live release, also if that is stopped.
// It takes no turn, and that build is kept until it ends. The output is masked. An exit code other than 0 is no error,
// and with an error the code is -1. With [fault.NotFound] or [fault.BadInput], nothing was started.
func (w *Watcher) Exec(ctx context.Context, request ExecRequest, output io.Writer) (exitCode int, err error) {
	o := w.begin()
	exitCode, err = o.exec(ctx, request, output)
	if err != nil {
		return -1, o.explain(ctx, err)
	}
	return exitCode, nil
}

func (o *operation) exec(ctx context.Context, request ExecRequest, output io.Writer) (int, error) {
	if err := request.Check(); err != nil {
		return 0, err
	}
	name := request.Service
	live, unpin, err := o.pinLive(ctx, name)
	if err != nil {
		return 0, err
	}
	defer unpin()
	values, err := o.secretsInUse(live)
	if err != nil {
		return 0, err
	}
	runtime := runtimes.For(o.config.Dir, live.Spec)
	present, err := runtime.Present(ctx)
	if err != nil {
		return 0, err
	}
	if !present {
		return 0, fault.New(fault.NotFound, "nothing can run in %s, since %s", name, record.BuildGone).Fix("Run `fleet deploy --only %s --ref %.12s`.", name, live.Commit)
	}
	o.tell(ctx, "run", name, "running in release %d of %s", live.Number, name)
	masked := secrets.NewWriter(output, slices.AppendSeq(slices.Clone(o.hidden), maps.Values(values)))
	exitCode, err := runtime.Once(ctx, request.Command, values, masked)
	if err != nil && ctx.Err() == nil {
		err = fault.New(fault.Failed, "%.100q could not be run in %s: %w", request.Command[0], name, err).
			Fix("Name a program that the release has. No shell reads the words: for one, write sh -c 'COMMAND'.")
	}
	return exitCode, errors.Join(err, masked.Close())
}

// secretsInUse gives the values that the release serves with. The file stands in if their record is lost.
func (o *operation) secretsInUse(live *record.Release) (map[string]string, error) {
	kept, names := record.KeptSecrets(o.config.Dir, live.Spec.Service, live.Number), live.Spec.Settings.Secrets
	if slices.ContainsFunc(names, func(name string) bool { return kept[name] == "" }) {
		return o.secretsOf(live.Spec.Service, names)
	}
	return kept, nil
}

// pinLive gives the live release, whose build stays until unpin is called.
func (o *operation) pinLive(ctx context.Context, name string) (live *record.Release, unpin func(), err error) {
	if err := os.MkdirAll(o.config.path(pinsDir), 0o700); err != nil {
		return nil, nil, err
	}
	var pin *flock.Flock
	unpin = func() {
		if pin != nil {
			_ = pin.Unlock() // It ends with this process anyway.
		}
	}
	// A build that is still live once it is pinned has not been pruned meanwhile.
	for {
		live, err = o.liveRelease(name)
		if err == nil && pin != nil && pin.Path() == o.pinOf(live.Spec.Artifact) {
			return live, unpin, nil
		}
		unpin()
		if err != nil {
			return nil, nil, err
		}
		pin = flock.New(o.pinOf(live.Spec.Artifact))
		if _, err := pin.TryRLockContext(ctx, pinRetry); err != nil {
			return nil, nil, err
		}
	}
}

func (o *operation) liveRelease(name string) (*record.Release, error) {
	deployed, err := o.watcher.deployed(name)
	if err != nil {
		return nil, err
	}
	if live := deployed[name].Current(); live != nil {
		return live, nil
	}
	return nil, fault.New(fault.NotFound, "%s has no live release on %s", name, o.config.Machine).Fix("Deploy it first. `fleet services` says what became of it.")
}

func (o *operation) pinOf(artifact string) string {
	return filepath.Join(o.config.path(pinsDir), artifact+".lock")
}

// inUse reports whether a command runs in a build that no release needs any more. If none does, it removes the build's lock.
func (t *turn) inUse(artifact string) bool {
	path := t.pinOf(artifact)
	if !statefile.Exists(path) {
		return false
	}
	if held, _ := statefile.IsLocked(path); held { // A lock that cannot be had pins nothing.
		return true
	}
	_ = statefile.Remove(path) // It is only an empty file.
	return false
}

// EndAbandoned ends the commands of [Watcher.Exec] whose callers were killed.
func (k Keepers) EndAbandoned(ctx context.Context) error {
	return runtimes.EndAbandoned(ctx, k.watcher.config.Dir)
}
