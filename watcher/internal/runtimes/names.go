package runtimes

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Containers find each other by service name. A service that never runs twice has it as an alias from the
// start. Any other must get it at the switch, or a candidate or a standby would get traffic.
//
// Docker's DNS follows a rename, so there the live container is renamed to "service.network", which the search
// domain completes. Podman's DNS changes only when a container joins a network. So there every container is
// also on a second one, which it leaves and joins again with or without the alias. The first network, which
// has its published port and its way out, is never touched.

// engine is what answers to the docker program.
type engine struct {
	podman bool
	// podmanClient is set if the program is Podman's too, and not Docker's on Podman's socket.
	podmanClient bool
}

func (c container) engine(ctx context.Context) (engine, error) {
	const podman = "Podman Engine"
	version, err := c.docker(ctx, "version")
	client, _, _ := strings.Cut(version, "\n")
	return engine{podman: strings.Contains(version, podman), podmanClient: strings.Contains(client, podman)}, err
}

func (c container) aliasNetwork() string { return c.namespace() + "-aliases" }

func (c container) networkOptions(e engine) []string {
	options := []string{"--network", c.namespace()}
	if !e.podman {
		options = append(options, "--dns-search", c.namespace(), "--dns-option", "ndots:1")
	}
	if c.Settings.Replace && c.once == "" {
		options = append(options, "--network-alias", c.Service)
	}
	return options
}

// ensureNetwork is under a lock, because an engine asked twice at once makes two networks of one name.
func (c container) ensureNetwork(ctx context.Context, name string, options ...string) error {
	return statefile.Locked(filepath.Join(c.root, "network"), func() error {
		_, err := c.docker(ctx, "network", "inspect", name)
		if err != nil {
			_, err = c.docker(ctx, append([]string{"network", "create", name}, options...)...)
		}
		return err
	})
}

func (c container) joinAliasNetwork(ctx context.Context, id string) error {
	if err := c.ensureNetwork(ctx, c.aliasNetwork(), "--internal"); err != nil {
		return err
	}
	_, err := c.docker(ctx, "network", "connect", c.aliasNetwork(), id)
	return err
}

// takeName gives a container the service's name, or else its own again.
func (c container) takeName(ctx context.Context, id, own string, live bool) error {
	name := own
	if live {
		name = c.Service + "." + c.namespace()
	}
	if _, err := c.docker(ctx, "rename", id, name); err != nil {
		// One that was adopted has it already, and Docker refuses that.
		if has, _ := c.docker(ctx, "inspect", "--format", "{{.Name}}", id); strings.TrimPrefix(has, "/") != name {
			return err
		}
	}
	e, err := c.engine(ctx)
	if err != nil || !e.podman {
		return err
	}
	return c.rejoin(ctx, e, id, live)
}

// rejoin keeps the container's addresses, so that its connections to other containers only pause.
func (c container) rejoin(ctx context.Context, e engine, id string, withAlias bool) error {
	format := fmt.Sprintf("{{.State.Running}} {{with index .NetworkSettings.Networks %q}}{{.IPAddress}} {{.MacAddress}}{{end}}", c.aliasNetwork())
	inspected, err := c.docker(ctx, "inspect", "--format", format, id)
	running, addresses, _ := strings.Cut(inspected, " ")
	if err != nil || running != "true" { // One that has exited has no name in the DNS.
		return err
	}
	connect := []string{"network", "connect"}
	if withAlias {
		connect = append(connect, "--alias", c.Service)
	}
	// It has no addresses if the last try failed between leaving and joining.
	if ip, mac, joined := strings.Cut(addresses, " "); joined {
		connect = append(connect, "--ip", ip)
		if e.podmanClient {
			connect = append(connect, "--mac-address", mac)
		}
		if _, err := c.docker(ctx, "network", "disconnect", c.aliasNetwork(), id); err != nil {
			return err
		}
	}
	_, err = c.docker(ctx, append(connect, c.aliasNetwork(), id)...)
	return err
}

// removeNetworks ignores errors: there is none if nothing ever ran, and only Podman has the second.
func (c container) removeNetworks(ctx context.Context) {
	for _, name := range []string{c.namespace(), c.aliasNetwork()} {
		_, _ = c.docker(ctx, "network", "rm", name)
	}
}
