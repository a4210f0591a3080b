package watcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/keeper"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

const (
	turnLock = "turn.lock"
	// scratchDir holds checkouts. It exists for the length of a turn, so one that is found was left by a kill.
	scratchDir = "scratch"
)

// operation is one call, with the secrets as they were when it began.
type operation struct {
	watcher    *Watcher
	config     Config
	secrets    map[string]string
	secretsErr error
	hidden     []string
	scanner    *secrets.Scanner
}

func (w *Watcher) begin() *operation {
	o := &operation{watcher: w, config: w.config}
	if w.config.SecretsFile != "" {
		o.secrets, o.secretsErr = dotenv.ReadSecrets(w.config.SecretsFile)
	}
	o.hidden = slices.Concat(slices.Collect(maps.Values(o.secrets)), w.config.Mask, []string{w.config.Token})
	o.scanner = secrets.New(o.hidden)
	return o
}

func (o *operation) mask(text string) string { return plaintext.Block(o.scanner.Mask(text)) }

// brief makes text fit to publish: masked, on one line, and bounded.
func (o *operation) brief(text string) string {
	return plaintext.Cut(plaintext.Line(o.mask(text)), 400)
}

func (o *operation) briefWithFix(err error) string {
	return o.brief(strings.TrimSuffix(err.Error()+". "+fault.From(err).Hint, ". "))
}

func (o *operation) tell(ctx context.Context, step, service, format string, args ...any) {
	event.Emit(ctx, event.Event{Time: time.Now().UTC(), Step: step, Service: service, Message: o.mask(fmt.Sprintf(format, args...))})
}

// explain masks an error before it leaves the package.
func (o *operation) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		err = fault.New(Interrupted, "interrupted, and what was live stays live: %w", err)
	}
	described := fault.From(err)
	described.Message, described.Hint = o.mask(described.Message), o.mask(described.Hint)
	return described
}

// turn is an operation that has the watcher's state and repository to itself.
type turn struct {
	*operation
	*state
	repo source.Repo
	// saved is the state as it is on disk.
	saved []byte
}

// inTurn waits for other operations to end, clears up after one that was killed, and does the work.
func inTurn[T any](ctx context.Context, w *Watcher, work func(*turn) (T, error)) (result T, err error) {
	o := w.begin()
	unlock, err := statefile.TryLock(w.config.path(turnLock))
	if unlock == nil && err == nil {
		o.tell(ctx, "wait", "", "waiting for another plan or deploy to end")
		unlock, err = statefile.Lock(ctx, w.config.path(turnLock))
		o = w.begin()
	}
	if err == nil {
		defer unlock()
		err = o.take(ctx, func(t *turn) (err error) {
			result, err = work(t)
			return err
		})
	}
	return result, o.explain(ctx, err)
}

// take runs work as a turn. The caller holds the turn lock.
func (o *operation) take(ctx context.Context, work func(*turn) error) error {
	s, err := o.watcher.load()
	if err != nil {
		return err
	}
	t := &turn{operation: o, state: s}
	t.saved, _ = json.Marshal(t.state) // It was just read from JSON.
	t.Key = cmp.Or(t.Key, rand.Text())
	if err := t.prepare(ctx); err != nil {
		return err
	}
	if err := t.upgrade(ctx); err != nil {
		return err
	}
	// This must not hold up a rollback. A migration checks it again.
	if err := runtimes.EndAbandoned(ctx, t.config.Dir); err != nil {
		t.tell(ctx, "prune", "", "could not end a command that was left running: %v", err)
	}
	oldCutOff := t.cutOffProblem()
	err = t.settle(ctx)
	if err == nil {
		err = t.catchUp()
	}
	if err == nil {
		err = work(t)
	}
	if git.ExitCode(err) > 0 && ctx.Err() == nil && t.dropDamagedRepo(ctx) {
		err = fault.New(fault.Damaged, "the watcher's copy of the repository was damaged, and has been cleared: %w", err).Fix("Ask again, or wait for the next cycle.")
		return errors.Join(err, scratch.Remove(t.config.path(scratchDir)), t.save())
	}
	// A failure to tidy up does not fail the operation. The next turn tries again.
	ctx = context.WithoutCancel(ctx)
	if err := errors.Join(t.survey(ctx), t.noteForStatus(ctx), t.prune(ctx), scratch.Remove(t.config.path(scratchDir))); err != nil {
		t.tell(ctx, "prune", "", "could not tidy up: %v", err)
	}
	if t.Blocked == "" || t.Blocked == oldCutOff {
		t.Blocked = t.cutOffProblem()
	}
	return fault.Join(err, t.save())
}

// dropDamagedRepo removes the repository if git failed because it is damaged. It checks at most once
// an hour, since most failures come from the network and the check reads all history.
func (t *turn) dropDamagedRepo(ctx context.Context) bool {
	if time.Since(t.RepoChecked).Abs() < time.Hour {
		return false
	}
	t.RepoChecked = time.Now().UTC()
	if git.ExitCode(t.repo.Run(ctx, "fsck", "--connectivity-only", "--no-dangling")) <= 0 || ctx.Err() != nil {
		return false
	}
	t.Head, t.Commits, t.FetchError, t.Blocked = "", nil, nil, ""
	return scratch.Remove(t.repo.Dir) == nil
}

func (t *turn) prepare(ctx context.Context) (err error) {
	if statefile.Exists(t.config.path(scratchDir)) {
		runtimes.EndBuilds(t.config.Dir)
		_ = git.Repo{Dir: t.config.path("repo")}.ClearLocks() // There may be no repository yet. A lock that stays is reported by git.
		if err := scratch.Remove(t.config.path(scratchDir)); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Mkdir(t.config.path(scratchDir), 0o700), keeper.StoreCommands(t.config.Dir, t.config.Keeper[0], t.config.Hook)); err != nil {
		return err
	}
	t.repo.Repo, err = git.Init(ctx, t.config.path("repo"))
	return err
}

// save writes the state only if it changed, which in most cycles it has not.
func (t *turn) save() error {
	now, err := json.Marshal(t.state)
	if err != nil || slices.Equal(now, t.saved) {
		return err
	}
	if err := stateFormat.Save(t.config.path(stateFile), *t.state); err != nil {
		return err
	}
	t.saved = now
	return nil
}
