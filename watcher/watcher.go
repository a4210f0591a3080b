// Package watcher deploys the services of a repository's manifest on this machine, so that a bad
// release cannot keep a service down.
//
// [Watcher.Plan] builds a commit and changes nothing that runs. [Watcher.Deploy] applies exactly that plan
// or nothing. Each service then belongs to its keeper, a detached process ([RunKeeper]) that holds its
// address and takes a failing release back by itself. A cycle calls [Watcher.Restore], then its jobs, then
// [Watcher.Follow].
//
// Operations take turns, across processes. Ending an operation's context acts as Ctrl+C: it returns once
// what was live is live again. [Watcher.Status], [Watcher.Logs] and [Watcher.Outcomes] wait for nothing.
//
// An operation emits its progress through its context (see package event), with the text masked. The steps are
// wait, fetch, build, migrate, output (a line that a build or a migration printed), start, check, switch, drain, undo, restore and prune.
package watcher

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime"
	"time"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/watcher/internal/keeper"
)

// BundlesOnly is the remote of a machine that reaches no git server.
const BundlesOnly = "bundle"

// The codes of failure that this package adds to those of package fault.
const (
	// Stale is a plan that no longer describes what would happen.
	Stale = fault.Stale
	// Interrupted is an operation that was cancelled or cut off. Nothing of it is live.
	Interrupted fault.Code = "interrupted"
	unsupported fault.Code = "unsupported"
)

// Config is a watcher's settings. Paths are absolute.
type Config struct {
	// Dir holds the watcher's state, builds, logs and the services' data. It cannot be moved.
	Dir     string
	Machine string
	// Remote is a git URL or path, or [BundlesOnly].
	Remote string
	Branch string // "main" if empty
	Follow bool
	Token  string
	// Manifest is its path in the repository, if not the usual one.
	Manifest       string
	SecretsFile    string
	AllowedSigners string
	BuildTimeout   time.Duration // 30 minutes if zero
	// Mask lists the machine's other secret values, which no event, result or status may show.
	Mask []string
	// Keeper is a command that passes any further arguments to [RunKeeper].
	Keeper []string
	// Hook, if set, is started whenever there is a new [Outcome]. It gets no credentials from the environment.
	Hook []string
}

// Watcher is safe for concurrent use.
type Watcher struct{ config Config }

// New checks the settings, and touches neither disk nor network. On Windows it fails with the code "unsupported".
func New(config Config) (*Watcher, error) {
	if err := supported(runtime.GOOS); err != nil {
		return nil, err
	}
	config.Dir = filepath.Clean(config.Dir)
	config.Branch = cmp.Or(config.Branch, "main")
	config.Manifest = cmp.Or(config.Manifest, manifest.FileName)
	config.BuildTimeout = cmp.Or(config.BuildTimeout, 30*time.Minute)
	if !filepath.IsAbs(config.Dir) || len(config.Keeper) == 0 {
		return nil, fault.New(fault.Internal, "a watcher needs an absolute folder and a keeper's command")
	}
	if err := fault.Join(git.CheckRemote(config.Remote), git.CheckBranch(config.Branch)); err != nil {
		bad := fault.From(err)
		bad.Code = fault.BadSettings
		return nil, bad
	}
	return &Watcher{config}, nil
}

func supported(system string) error {
	if system == "windows" {
		return fault.New(unsupported, "the deploy watcher does not run on Windows").
			Fix("Run it under WSL, or on Linux or macOS. Mail works here, and so does deploying to another machine with --to.")
	}
	return nil
}

// RunKeeper is the whole life of a keeper process, whose arguments are those added to [Config.Keeper].
// End ctx on SIGTERM: the service then stops gently, and [Watcher.Restore] starts it again.
func RunKeeper(ctx context.Context, args []string) error {
	if err := supported(runtime.GOOS); err != nil {
		return err
	}
	if len(args) != 2 || !filepath.IsAbs(args[0]) || manifest.CheckName(args[1]) != nil {
		return fault.New(fault.BadInput, "a keeper takes a watcher's folder and a service").Fix("Keepers are started by `fleet deploy` and `fleet sync`.")
	}
	return keeper.Run(ctx, args[0], args[1])
}

func (c Config) path(name string) string { return filepath.Join(c.Dir, name) }

func (c Config) hasBranch() bool { return c.Remote != BundlesOnly }

// origin has no URL on a machine that takes only bundles.
func (c Config) origin() git.Remote {
	if !c.hasBranch() {
		return git.Remote{}
	}
	return git.Remote{URL: c.Remote, Token: c.Token}
}
