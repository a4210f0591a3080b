// Package runtimes builds a service and runs one instance of it, as a process or as a container.
package runtimes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/proc"
)

// stopGrace is how long an instance has to end by itself before it is killed.
const stopGrace = 10 * time.Second

// Runtime is one way to build and run a release.
type Runtime interface {
	// Build makes the artifact from source, a fresh checkout that it may consume, and gives its digest.
	// The service's path is from the root of source. It changes nothing that runs.
	Build(ctx context.Context, source string, output io.Writer) (digest string, err error)
	// Digest identifies the artifact as it is now. It is empty if the artifact is gone.
	Digest(ctx context.Context) (string, error)
	// Present is a cheap check that the artifact is there.
	Present(ctx context.Context) (bool, error)
	// Discard removes the artifact, or what a failed build left of it. It is idempotent.
	Discard(ctx context.Context) error
	// Start runs an instance, whose output goes to output until Stop returns.
	Start(ctx context.Context, secrets map[string]string, output io.Writer) (*Instance, error)
	// Once runs a command in the release's folder, or in a new container of its image, with its environment, data and network.
	// It disturbs no instance, and needs no turn. An exit code other than 0 is no error, and a signal gives 128 plus its number.
	// When it returns, all that the command started has ended. If ctx ends first, the error is its cause. It masks nothing.
	Once(ctx context.Context, command []string, secrets map[string]string, output io.Writer) (exitCode int, err error)
	// Adopt goes on with an instance that a killed keeper started, and whose output comes through pipe.
	Adopt(h Handle, pipe *os.File, secrets map[string]string, output io.Writer) (*Instance, error)
	// Sweep ends every other instance of the service, of any release, that a killed keeper left running.
	Sweep(ctx context.Context, spared ...Handle) error
}

// Spec is all that it takes to build and run a release, but for its source and its secrets.
type Spec struct {
	Service  string   `json:"service"`
	Artifact string   `json:"artifact"`
	Settings Settings `json:"settings"`
	// Host is kept from the time of the build, because a cycle after a reboot may have another PATH or engine.
	Host []string `json:"host"`
}

// For gives the runtime of a release of the watcher whose folder is root.
func For(root string, spec Spec) Runtime {
	if spec.Settings.Container != nil {
		return container{site{root: root, Spec: spec}}
	}
	return process{site{root: root, Spec: spec}}
}

// Host is the part of this process's environment that finds programs and the container engine.
func Host() []string { return proc.Inherit(hostVariables...) }

var hostVariables = []string{
	"PATH", "HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DBUS_SESSION_BUS_ADDRESS",
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY", "DOCKER_BUILDKIT", "CONTAINER_HOST",
}

// EndBuilds ends the builds that a killed operation left running.
func EndBuilds(root string) { proc.KillMarked(site{root: root}.buildMark()) }

// site is where a release lives on this machine.
type site struct {
	root string
	Spec
	// once is the id of a command of [Runtime.Once]. It is empty for the service itself.
	once string
}

// Namespace keeps the processes, images and network of two watchers on one machine apart.
func Namespace(root string) string {
	sum := sha256.Sum256([]byte(root))
	return "fleetpost-" + hex.EncodeToString(sum[:5])
}

func (s site) namespace() string { return Namespace(s.root) }

func (s site) buildMark() string { return s.namespace() + "-build" }

// owner marks what runs for this service, or for one command.
func (s site) owner() string {
	if s.once != "" {
		return s.namespace() + "-once/" + s.once
	}
	return s.namespace() + "/" + s.Service
}

func assignments(values map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, name+"="+values[name])
	}
	return list
}

// variable gives the last value of name, which is the one that a program sees.
func variable(environment []string, name string) (value string) {
	for _, entry := range environment {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
