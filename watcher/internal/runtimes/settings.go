package runtimes

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/watcher/internal/datadir"
)

// Settings is a service's entry in the manifest, as it applies to this machine. It is stored with
// each release and covered by fingerprints, so it has a form of its own that the manifest's does not move.
type Settings struct {
	Path      string            `json:"path,omitempty"`
	Protected bool              `json:"protected,omitempty"`
	Listen    string            `json:"listen,omitempty"`
	Process   *Process          `json:"process,omitempty"`
	Container *Container        `json:"container,omitempty"`
	Replace   bool              `json:"replace,omitempty"`
	Standby   bool              `json:"standby,omitempty"`
	After     []string          `json:"after,omitempty"`
	Data      []string          `json:"data,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Secrets   []string          `json:"secrets,omitempty"`
	Health    Health            `json:"health"`
	// Later keys are left out of the JSON unless they are set, or every service's source would seem to have changed.
	Inputs     []string          `json:"inputs,omitempty"`
	SharedData map[string]string `json:"shared_data,omitempty"`
	Migration  *Migration        `json:"migration,omitempty"`
}

// Mounts gives the directories that outlive the release: its own, and then the shared ones.
func (s Settings) Mounts() (mounts []datadir.Mount) {
	for _, dir := range s.Data {
		mounts = append(mounts, datadir.Mount{Path: dir, Entry: dir})
	}
	for _, dir := range slices.Sorted(maps.Keys(s.SharedData)) {
		mounts = append(mounts, datadir.Mount{Path: dir, Entry: datadir.Shared(s.SharedData[dir])})
	}
	return mounts
}

// Entries gives the entry of each mount.
func (s Settings) Entries() (entries []string) {
	for _, mount := range s.Mounts() {
		entries = append(entries, mount.Entry)
	}
	return entries
}

// Migration is a command that runs before a new release starts.
type Migration struct {
	Command []string      `json:"command"`
	Timeout time.Duration `json:"timeout"`
}

// Process is a service that runs as a child of its keeper.
type Process struct {
	Build []string `json:"build,omitempty"`
	Run   []string `json:"run"`
}

// Container is a service that runs from a Dockerfile or a ready image.
type Container struct {
	Dockerfile string `json:"dockerfile,omitempty"`
	Image      string `json:"image,omitempty"`
	Port       int    `json:"port,omitempty"`
}

// Health says how an instance is checked. With no path, TCP or command, it passes while it runs.
type Health struct {
	Path        string        `json:"path,omitempty"`
	Host        string        `json:"host,omitempty"`
	TCP         bool          `json:"tcp,omitempty"`
	Command     []string      `json:"command,omitempty"`
	Interval    time.Duration `json:"interval"`
	Timeout     time.Duration `json:"timeout"`
	Passes      int           `json:"passes"`
	StartWithin time.Duration `json:"start_within"`
	Probation   time.Duration `json:"probation"`
}
