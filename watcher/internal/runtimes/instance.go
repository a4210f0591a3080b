package runtimes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// Instance is one run of a release.
type Instance struct {
	// Address is its own port on loopback. A service with no port has none.
	Address string

	*child
	health  Health
	reached bool // by a TCP check
	secrets map[string]string
	// inside prepares a command that runs where the instance does.
	inside func(argv []string) (*exec.Cmd, error)
	// The rest is a container's.
	container, name string
	remove          func() error
	takeName        func(ctx context.Context, live bool) error
}

// Handle is what another process needs in order to adopt an instance, besides its output.
type Handle struct {
	leader
	ID      string `json:"id"`
	Address string `json:"address,omitempty"`
	// Container and Name are a container's id, and its name while it is not live.
	Container string `json:"container,omitempty"`
	Name      string `json:"name,omitempty"`
}

// Handle also gives the pipe from which the instance's output is read.
func (i *Instance) Handle() (Handle, *os.File) {
	return Handle{i.leader, i.id, i.Address, i.container, i.name}, i.pipe
}

// Stop ends the instance and all that it started, gently at first.
func (i *Instance) Stop() (err error) {
	if i.remove != nil {
		err = i.remove()
	}
	return errors.Join(err, i.end())
}

// TakeName gives the instance its service's name among containers, or takes it away. One at a time can have it.
func (i *Instance) TakeName(ctx context.Context, live bool) error {
	if i.takeName == nil {
		return nil
	}
	return i.takeName(ctx, live)
}

// Check runs one health check. It has one caller at a time.
func (i *Instance) Check(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, i.health.Timeout)
	defer cancel()
	switch {
	case i.health.Path != "":
		err = i.checkHTTP(ctx)
	case i.health.TCP:
		err = i.checkTCP(ctx)
	case len(i.health.Command) > 0:
		err = i.checkCommand(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", i.health.Timeout)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err // The rest names a port that is new at each start.
	}
	return err
}

func (i *Instance) checkHTTP(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+i.Address+i.health.Path, nil)
	if err != nil {
		return err
	}
	request.Host = i.health.Host
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("GET %s: %w", i.health.Path, failure.Err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("GET %s gave %d", i.health.Path, response.StatusCode)
	}
	return nil
}

// checkTCP holds the connection open briefly, since an engine's forwarder accepts for a container that is
// not listening, and then hangs up. It waits longer until the first success, which would switch traffic.
func (i *Instance) checkTCP(ctx context.Context) error {
	moment := 100 * time.Millisecond
	if !i.reached {
		moment = max(moment, min(i.health.Timeout/2, time.Second))
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", i.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if i.remove == nil {
		return nil
	}
	if err := conn.SetReadDeadline(time.Now().Add(moment)); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the connection was closed at once")
	}
	i.reached = true
	return nil
}

func (i *Instance) checkCommand(ctx context.Context) error {
	cmd, err := i.inside(i.health.Command)
	if err != nil {
		return err
	}
	output := clip.New(400)
	masked := secrets.NewWriter(output, slices.Collect(maps.Values(i.secrets)))
	cmd.Stdout, cmd.Stderr, cmd.Env = masked, masked, append(cmd.Env, i.mark)
	if err := errors.Join(proc.Run(ctx, cmd, ""), masked.Close()); err != nil {
		err = fmt.Errorf("%s: %w", i.health.Command[0], err)
		if printed := plaintext.Line(output.String()); printed != "" {
			err = fmt.Errorf("%w. %s %s", err, descriptors.Printed, printed)
		}
		return err
	}
	return nil
}
