package runtimes

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/watcher/internal/tree"
)

var portReference = lazyregexp.New(`\$PORT\b|\$\{PORT\}`)

// process builds a service in a folder and runs it there. The folder never moves,
// since builds such as Python's virtual environments record their own path.
type process struct{ site }

// dir holds the service's path. It is a link into [process.checkout], or the whole of a build that has none.
func (p process) dir() string { return filepath.Join(p.root, "builds", p.Artifact) }

// checkout is laid out as the repository is, which git needs.
func (p process) checkout() string { return filepath.Join(p.root, "checkouts", p.Artifact) }

// environment gives builds and instances each a home of their own, so that neither can plant anything for the other.
func (p process) environment(use string) ([]string, error) {
	home := filepath.Join(p.root, "homes", p.Service, use)
	cache := filepath.Join(home, ".cache")
	basics := []string{"PATH=" + variable(p.Host, "PATH"), "HOME=" + home, "XDG_CACHE_HOME=" + cache}
	// The watcher's folder may lie in another repository, such as a home that is kept in git.
	basics = append(basics, "GIT_CEILING_DIRECTORIES="+p.root)
	return append(basics, assignments(p.Settings.Env)...), os.MkdirAll(cache, 0o700)
}

func (p process) Build(ctx context.Context, source string, output io.Writer) (string, error) {
	gitDirs, err := findGitDirs(source)
	if err != nil {
		return "", err
	}
	if err := p.moveIn(ctx, source); err != nil {
		return "", err
	}
	if err := p.runBuild(ctx, output); err != nil {
		return "", err
	}
	// A service that serves its folder must not serve the history.
	if err := removeGitDirs(p.checkout(), gitDirs); err != nil {
		return "", err
	}
	if err := p.linkData(); err != nil {
		return "", err
	}
	return p.Digest(ctx)
}

func (p process) moveIn(ctx context.Context, source string) error {
	if err := errors.Join(p.Discard(ctx), os.MkdirAll(filepath.Dir(p.dir()), 0o700), os.MkdirAll(filepath.Dir(p.checkout()), 0o700)); err != nil {
		return err
	}
	if err := os.Rename(source, p.checkout()); err != nil {
		return err
	}
	return os.Symlink(filepath.Join(p.checkout(), p.Settings.Path), p.dir())
}

func (p process) runBuild(ctx context.Context, output io.Writer) error {
	argv := p.Settings.Process.Build
	if len(argv) == 0 {
		return nil
	}
	own, err := p.environment("build")
	if err != nil {
		return err
	}
	inherited := slices.Concat(proc.Inherit(proc.CertificateVariables()...), proc.Inherit(proc.ProxyVariables()...))
	cmd, err := command(p.dir(), slices.Concat(inherited, []string{commitAssignment(p.checkout())}, own), argv)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = output, output
	return proc.Run(ctx, cmd, p.buildMark())
}

func (p process) Digest(ctx context.Context) (string, error) {
	if present, err := p.Present(ctx); !present {
		return "", err
	}
	if _, err := os.Stat(p.checkout()); errors.Is(err, fs.ErrNotExist) {
		return tree.Digest(ctx, p.dir())
	}
	return tree.Digest(ctx, p.checkout())
}

func (p process) Present(context.Context) (bool, error) {
	_, err := os.Stat(p.dir())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (p process) Discard(context.Context) error {
	return errors.Join(scratch.Remove(p.dir()), scratch.Remove(p.checkout()), scratch.Remove(p.seeds()))
}

func (p process) Start(ctx context.Context, secrets map[string]string, output io.Writer) (_ *Instance, err error) {
	if err := p.makeData(ctx); err != nil {
		return nil, err
	}
	var address string
	if p.Settings.Listen != "" || p.Settings.Health.Path != "" || p.Settings.Health.TCP {
		address, err = freeAddress()
		if err != nil {
			return nil, err
		}
	}
	instance, err := p.instance(address, secrets)
	if err != nil {
		return nil, err
	}
	cmd, err := instance.inside(p.Settings.Process.Run)
	if err != nil {
		return nil, err
	}
	instance.child, err = p.spawn(cmd, output)
	return instance, err
}

func (p process) Adopt(h Handle, pipe *os.File, secrets map[string]string, output io.Writer) (*Instance, error) {
	instance, err := p.instance(h.Address, secrets)
	if err == nil {
		instance.child, err = p.adopt(h, pipe, output)
	}
	return instance, err
}

// instance has all but its program.
func (p process) instance(address string, secrets map[string]string) (*Instance, error) {
	environment, err := p.environment("run")
	if err != nil {
		return nil, err
	}
	environment = append(environment, assignments(secrets)...)
	host, port, hasPort := strings.Cut(address, ":")
	if hasPort {
		environment = append(append([]string{"HOST=" + host}, environment...), "PORT="+port)
	}
	inside := func(argv []string) (*exec.Cmd, error) {
		argv = slices.Clone(argv)
		for i := 0; hasPort && i < len(argv); i++ {
			argv[i] = portReference().ReplaceAllLiteralString(argv[i], port)
		}
		return command(p.dir(), environment, argv)
	}
	return &Instance{Address: address, health: p.Settings.Health, secrets: secrets, inside: inside}, nil
}

// RemoveHomes removes the homes and caches of a service that no longer runs.
func RemoveHomes(root, service string) error {
	return scratch.Remove(filepath.Join(root, "homes", service))
}
