package runtimes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
)

const ownerLabel = "fleetpost.service"

// container runs a service through the docker program.
type container struct{ site }

func (c container) Start(ctx context.Context, secrets map[string]string, output io.Writer) (_ *Instance, err error) {
	name := c.namespace() + "-" + c.Service + "-" + strings.ToLower(rand.Text()[:8])
	var address string
	program := []string{c.image()}
	if port := c.Settings.Container.Port; port != 0 {
		address, err = freeAddress()
		if err != nil {
			return nil, err
		}
		program = []string{"--publish", fmt.Sprintf("%s:%d", address, port), c.image()}
	}
	id, err := c.create(ctx, name, secrets, program)
	if err != nil {
		return nil, err
	}
	instance := c.instance(Handle{Address: address, Container: id, Name: name}, secrets)
	instance.child, err = c.attach(id, output)
	if err != nil {
		return nil, errors.Join(err, instance.remove())
	}
	c.awaitStart(context.WithoutCancel(ctx), id, instance)
	return instance, nil
}

// create makes a container with the release's environment, data and networks. program has the image, and the arguments around it.
func (c container) create(ctx context.Context, name string, secrets map[string]string, program []string) (id string, err error) {
	options, err := c.options(ctx, secrets)
	if err != nil {
		return "", err
	}
	engine, err := c.engine(ctx)
	if err != nil {
		return "", err
	}
	// Not cancelled halfway, which could leave a container that we know nothing of.
	ctx = context.WithoutCancel(ctx)
	if err := c.ensureNetwork(ctx, c.namespace()); err != nil {
		return "", err
	}
	id, err = c.dockerWith(ctx, assignments(secrets), slices.Concat([]string{"create", "--name", name}, options, c.networkOptions(engine), program))
	if err != nil || !engine.podman {
		return id, err
	}
	if err := c.joinAliasNetwork(ctx, id); err != nil {
		return "", errors.Join(err, c.remove(ctx, id))
	}
	return id, nil
}

// attach starts a container, under a program that passes on its output and ends with it.
func (c container) attach(id string, output io.Writer) (*child, error) {
	cmd, err := c.command(nil, []string{"start", "--attach", id})
	if err != nil {
		return nil, err
	}
	return c.spawn(cmd, output)
}

func (c container) Adopt(h Handle, pipe *os.File, secrets map[string]string, output io.Writer) (instance *Instance, err error) {
	instance = c.instance(h, secrets)
	instance.child, err = c.adopt(h, pipe, output)
	return instance, err
}

// instance has all but the program that is attached to the container.
func (c container) instance(h Handle, secrets map[string]string) *Instance {
	id := h.Container
	instance := &Instance{Address: h.Address, health: c.Settings.Health, secrets: secrets, container: id, name: h.Name}
	instance.remove = func() error { return c.remove(context.Background(), id) }
	instance.inside = func(argv []string) (*exec.Cmd, error) { return c.command(nil, append([]string{"exec", id}, argv...)) }
	if !c.Settings.Replace {
		instance.takeName = func(ctx context.Context, live bool) error { return c.takeName(ctx, id, h.Name, live) }
	}
	return instance
}

// awaitStart keeps checks from beginning while the engine has published the port of a container that does not run yet.
func (c container) awaitStart(ctx context.Context, id string, instance *Instance) {
	for deadline := time.Now().Add(engineTimeout); time.Now().Before(deadline); {
		if running, err := c.docker(ctx, "inspect", "--format", "{{.State.Running}}", id); err != nil || running == "true" {
			return
		}
		select {
		case <-instance.Exited():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c container) options(ctx context.Context, secrets map[string]string) ([]string, error) {
	options := []string{"--label", ownerLabel + "=" + c.owner()}
	// The keeper's log is masked and rotated, and a copy in the engine would be neither.
	options = append(options, "--log-driver", "none")
	if port := c.Settings.Container.Port; port != 0 {
		options = append(options, "--env", "PORT="+strconv.Itoa(port))
	}
	// A secret is named only. Its value reaches docker through the environment, never the command line.
	for name := range secrets {
		if slices.Contains(hostVariables, name) {
			return nil, fmt.Errorf("a container's secret cannot be called %s, which the docker program reads", name)
		}
	}
	for _, entry := range slices.Concat(assignments(c.Settings.Env), slices.Sorted(maps.Keys(secrets))) {
		options = append(options, "--env", entry)
	}
	mounts, err := c.mountData(ctx)
	return append(options, mounts...), err
}

func (c container) remove(ctx context.Context, ids ...string) error {
	// If it cannot be stopped gently, the next command kills it.
	_, _ = c.docker(ctx, append([]string{"stop", "-t", strconv.Itoa(int(stopGrace.Seconds()))}, ids...)...)
	_, err := c.docker(ctx, append([]string{"rm", "--force", "--volumes"}, ids...)...)
	return err
}

func (c container) Sweep(ctx context.Context, spared ...Handle) error {
	listed, err := c.docker(ctx, "ps", "--all", "--quiet", "--no-trunc", "--filter", "label="+ownerLabel+"="+c.owner())
	ids := slices.DeleteFunc(strings.Fields(listed), func(id string) bool {
		return slices.ContainsFunc(spared, func(h Handle) bool { return h.Container == id })
	})
	if err == nil && len(ids) > 0 {
		err = c.remove(ctx, ids...)
	}
	return err
}

// engineTimeout bounds every request to the engine but a build and a pull.
const engineTimeout = 2 * time.Minute

func (c container) command(environment, args []string) (*exec.Cmd, error) {
	cmd, err := command(c.root, slices.Concat(environment, c.Host), append([]string{"docker"}, args...))
	if err != nil {
		return nil, fault.From(err).Fix("Install Docker, or Podman with its docker command, or run %s as a process.", c.Service)
	}
	return cmd, nil
}

func (c container) docker(ctx context.Context, args ...string) (string, error) {
	return c.dockerWith(ctx, nil, args)
}

func (c container) dockerWith(ctx context.Context, environment, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	cmd, err := c.command(environment, args)
	if err != nil {
		return "", err
	}
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := proc.Run(ctx, cmd, ""); err != nil {
		return "", fmt.Errorf("docker %s: %w: %s", args[0], err, plaintext.Line(stderr.String()))
	}
	return strings.TrimSpace(stdout.String()), nil
}

func (c container) stream(ctx context.Context, output io.Writer, args ...string) error {
	cmd, err := c.command(nil, args)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = output, output
	return proc.Run(ctx, cmd, c.buildMark())
}
