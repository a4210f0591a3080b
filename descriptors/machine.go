// Package descriptors is what a machine says of itself: its signed machine.json,
// its capabilities page and its inventory.
package descriptors

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
)

const machineFormat = 1

// Machine is the signed content of machine.json.
type Machine struct {
	Name string `json:"name"`
	// Key is the machine's public key, as a line of authorized_keys.
	Key string `json:"key"`
	// SealingKey is the age key to which its mail is sealed. Without one, it takes plain mail.
	SealingKey string `json:"sealing_key,omitempty"`
	// Published never decreases, so that an old descriptor cannot be played back.
	Published time.Time `json:"published"`
	// Host tells apart two installations that were cloned from one.
	Host    string `json:"host"`
	OS      string `json:"os"`
	Arch    string `json:"arch"`
	Version string `json:"version"`

	CapabilitiesSHA256 string `json:"capabilities_sha256"`
	InventorySHA256    string `json:"inventory_sha256"`

	// CycleSeconds is its timer's period, if it has one.
	CycleSeconds int      `json:"cycle_seconds,omitempty"`
	Actions      []Action `json:"actions,omitempty"`
	// Parallel is how many of those it runs at once, if that is more than one.
	Parallel int `json:"parallel,omitempty"`
	// Features are the parts of the protocol that it knows, beyond those that every release does.
	Features []Feature `json:"features,omitempty"`
	// UnknownKeys names machines whose jobs it holds, because it has not accepted their keys.
	UnknownKeys []string `json:"unknown_keys,omitempty"`
	// Agents are the names that its agents were given outright.
	Agents []string `json:"agents,omitempty"`
	// Deployment is nil unless it is a watcher.
	Deployment *Deployment `json:"deployment,omitempty"`
	// SelfDev is nil unless it has an agent.
	SelfDev *SelfDev `json:"selfdev,omitempty"`
	// Roster is nil unless it has founded or joined one.
	Roster *Roster `json:"roster,omitempty"`
}

// Feature is a part of the protocol that an older release lacks.
type Feature string

// A machine finds attachments that a group shares, leaves and awaits receipts, signs that a job never started, and shows output as it comes.
// With Rollouts it gives and awaits verdicts, and rolls back to a commit. With Exec it runs a command in a service, and follows logs.
const (
	Groups   Feature = "groups"
	Receipts Feature = "receipts"
	Any      Feature = "any"
	Follow   Feature = "follow"
	Rollouts Feature = "rollouts"
	Exec     Feature = "exec"
)

// Features are those of this release.
func Features() []Feature { return []Feature{Groups, Receipts, Any, Follow, Rollouts, Exec} }

// Has reports whether the machine has published a feature. One with no descriptor has none.
func (m *Machine) Has(feature Feature) bool { return m != nil && slices.Contains(m.Features, feature) }

// Roster is what a machine knows of its fleet's roster.
type Roster struct {
	Fleet string `json:"fleet"`
	// Revocations is a digest of the keys that it knows to be revoked.
	Revocations string `json:"revocations,omitempty"`
	// LastRevocations names the latest of those entries, so that the machine itself notices if a restore loses them.
	LastRevocations []string `json:"last_revocations,omitempty"`
	// Out is set if its own key is revoked.
	Out bool `json:"out,omitempty"`
	// Entries are an admin's latest, or another machine's own. So a reader that keeps up fetches no roster file.
	Entries []string `json:"entries,omitempty"`
	// Heads names the newest entries of its roster file, and SHA256 is that file's digest. Only an admin has one.
	Heads  []string `json:"heads,omitempty"`
	SHA256 string   `json:"sha256,omitempty"`
}

// SaysTheSameAs compares two descriptors as they would be written.
func (m Machine) SaysTheSameAs(other Machine) bool {
	mine, myErr := json.Marshal(m)
	theirs, theirErr := json.Marshal(other)
	return myErr == nil && theirErr == nil && bytes.Equal(mine, theirs)
}

// Sign writes machine.json. The signature covers the bytes of its "machine" member as they stand.
func (m Machine) Sign(sign func(message []byte) ([]byte, error)) ([]byte, error) {
	message, err := json.MarshalIndent(m, "  ", "  ")
	if err != nil {
		return nil, err
	}
	signature, err := sign(message)
	if err != nil {
		return nil, err
	}
	quoted, err := json.Marshal(string(signature))
	return fmt.Appendf(nil, "{\n  \"fleetpost\": %d,\n  \"machine\": %s,\n  \"signature\": %s\n}\n", machineFormat, message, quoted), err
}

// OpenMachine reads machine.json, which verify must find signed by the key that it names.
func OpenMachine(data []byte, verify func(key string, message, signature []byte) error) (Machine, error) {
	var file struct {
		Format    int             `json:"fleetpost"`
		Machine   json.RawMessage `json:"machine"`
		Signature string          `json:"signature"`
	}
	err := json.Unmarshal(data, &file)
	if file.Format > machineFormat {
		return Machine{}, fault.New(fault.NewerFormat, "machine.json has format %d, and this Fleetpost reads format %d", file.Format, machineFormat).
			Fix("Upgrade Fleetpost on this machine.")
	}
	var m Machine
	if err != nil || file.Format != machineFormat || json.Unmarshal(file.Machine, &m) != nil {
		return Machine{}, fault.New(fault.Damaged, "machine.json cannot be read")
	}
	// JSON reads some times that it cannot write, and a reader must store what it accepts.
	if _, err := json.Marshal(m); err != nil {
		return Machine{}, fault.New(fault.Damaged, "machine.json holds an impossible time")
	}
	if verify(m.Key, file.Machine, []byte(file.Signature)) != nil {
		return Machine{}, fault.New(fault.Damaged, "machine.json does not match its signature")
	}
	return m, nil
}

// SelfDev says whether a machine's agent could take a request for a change.
type SelfDev struct {
	Planner string `json:"planner"`
	Model   string `json:"model,omitempty"`
	// Allow lists the permissions of its tasks.
	Allow       []string `json:"allow,omitempty"`
	TestCommand string   `json:"test_command,omitempty"`
	// Sandbox is "bubblewrap", "sandbox-exec" or "off", and empty if none works.
	Sandbox string `json:"sandbox,omitempty"`
	// Problems are what would fail any request, whatever its permissions.
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is something that a machine's owner must fix.
type Problem struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}
