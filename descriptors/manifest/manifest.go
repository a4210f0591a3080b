// Package manifest reads fleet_manifest.yaml, in which a repository says what it deploys and what
// self-dev may not change. A parsed manifest is valid, and has every default filled in.
package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// FileName is where a repository keeps its manifest, unless the settings say otherwise.
	FileName = "fleet_manifest.yaml"
	// MaxBytes is the size of the largest manifest.
	MaxBytes = 256 << 10

	formatVersion = 1
)

// Manifest is a repository's description of itself.
type Manifest struct {
	ProtectedPaths []string
	// Services each come after those that they name in After, and otherwise as in the file.
	Services []Service
}

// Service is one deployable thing. Exactly one of Process and Container is set.
type Service struct {
	Name string `json:"name"`
	// Path is the folder that is built, clean and from the repository's root. It is "." by default,
	// and empty for a ready image that names none.
	Path      string            `json:"path,omitempty"`
	Machines  []string          `json:"machines,omitempty"` // empty: every machine
	Protected bool              `json:"protected,omitempty"`
	Listen    string            `json:"listen,omitempty"` // host:port; empty for a worker
	Process   *Process          `json:"process,omitempty"`
	Container *Container        `json:"container,omitempty"`
	Strategy  Strategy          `json:"strategy"`
	Standby   bool              `json:"standby,omitempty"` // never with Replace
	After     []string          `json:"after,omitempty"`
	Data      []string          `json:"data,omitempty"` // clean; absolute only for a container
	Env       map[string]string `json:"env,omitempty"`
	Secrets   []string          `json:"secrets,omitempty"`
	Health    Health            `json:"health"`
	// RenamedData and DroppedData say what becomes of directories that Data no longer lists. The first maps old to new.
	RenamedData map[string]string `json:"renamed_data,omitempty"`
	DroppedData []string          `json:"dropped_data,omitempty"`
	// SharedData maps a directory, written as in Data, to the name under which services share it.
	SharedData map[string]string `json:"shared_data,omitempty"`
	// RenamedSharedData and DroppedSharedData say what becomes of names that SharedData no longer has.
	RenamedSharedData map[string]string `json:"renamed_shared_data,omitempty"`
	DroppedSharedData []string          `json:"dropped_shared_data,omitempty"`
	// Inputs are further folders and files of its source, written as Path is.
	Inputs []string `json:"inputs,omitempty"`
	// Migrate runs before each new release starts. MigrateTimeout is set only with it.
	Migrate        []string      `json:"migrate,omitempty"`
	MigrateTimeout time.Duration `json:"migrate_timeout,omitempty"`
	// Overrides is keyed by machine.
	Overrides map[string]Override `json:"overrides,omitempty"`

	// Line is where the service begins in the file. It is no part of its settings.
	Line int `json:"-"`
}

// Process is a service that runs as a program. Neither command goes through a shell.
type Process struct {
	Build []string `json:"build,omitempty"` // empty: nothing to build
	Run   []string `json:"run"`
}

// Container is a service that runs in a container. Exactly one of Dockerfile and Image is set.
type Container struct {
	Dockerfile string `json:"dockerfile,omitempty"` // from the service's Path
	Image      string `json:"image,omitempty"`
	Port       int    `json:"port,omitempty"` // inside the container; set whenever Listen is
}

// Strategy is how one release gives way to the next.
type Strategy string

// The strategies. The default is BlueGreen for a service that listens, and otherwise Replace.
const (
	BlueGreen Strategy = "blue-green"
	Replace   Strategy = "replace"
)

// Health says how a release is checked. At most one of Path, TCP and Command is set. A service with
// a port has TCP by default; with none of them, a release is healthy for as long as it runs.
type Health struct {
	Path        string        `json:"path,omitempty"`
	Host        string        `json:"host,omitempty"` // only with Path
	TCP         bool          `json:"tcp,omitempty"`
	Command     []string      `json:"command,omitempty"`
	Interval    time.Duration `json:"interval"`
	Timeout     time.Duration `json:"timeout"`
	Passes      int           `json:"passes"`
	StartWithin time.Duration `json:"start_within"`
	Probation   time.Duration `json:"probation"` // may be zero
}

// Override is what differs on one machine.
type Override struct {
	Listen string            `json:"listen,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
}

// For gives the services that run on machine, in order, as they are there: overrides are applied,
// After names only services of that machine, and Machines and Overrides are empty.
func (m *Manifest) For(machine string) []Service {
	var services []Service
	here := map[string]bool{}
	for _, s := range m.Services {
		if !s.runsOn(machine) {
			continue
		}
		here[s.Name] = true
		s = s.on(machine)
		s.After = slices.DeleteFunc(slices.Clone(s.After), func(name string) bool { return !here[name] })
		services = append(services, s)
	}
	return services
}

// AllInputs gives Inputs, and the file that they bring into play: a Dockerfile with inputs
// is built from the repository's root, where the engine looks for .dockerignore. It need not exist.
func (s Service) AllInputs() []string {
	const ignoreFile = ".dockerignore"
	if len(s.Inputs) == 0 || s.Container == nil || s.Container.Dockerfile == "" || slices.Contains(s.Inputs, ignoreFile) {
		return s.Inputs
	}
	return append(slices.Clone(s.Inputs), ignoreFile)
}

func (s Service) runsOn(machine string) bool {
	return len(s.Machines) == 0 || slices.ContainsFunc(s.Machines, func(name string) bool { return strings.EqualFold(name, machine) })
}

func (s Service) overrideOn(machine string) Override {
	for name, override := range s.Overrides {
		if strings.EqualFold(name, machine) {
			return override
		}
	}
	return Override{}
}

func (s Service) on(machine string) Service {
	override, env := s.overrideOn(machine), map[string]string{}
	maps.Copy(env, s.Env)
	maps.Copy(env, override.Env)
	s.Listen, s.Env, s.Machines, s.Overrides = cmp.Or(override.Listen, s.Listen), env, nil, nil
	return s
}
