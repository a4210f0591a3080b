// Package local is what every part of a machine shares: its settings, key, mailbox, remote,
// clock and secrets, and the record of its cycles.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// Machine is this machine. Any number of processes may open it at once.
type Machine struct {
	Name     string
	Settings *settings.Settings
	Box      *mailbox.Box
	Remote   *remote.Remote
	Damage   damage.Log
	// Key makes the key on first use.
	Key func() (*signing.Key, error)
	Hooks
}

// Hooks are what the packages above this one provide. None may be nil.
type Hooks struct {
	// BeforeFirstKey starts the records that must be as old as the key.
	BeforeFirstKey func() error
	// RoleSecrets gives the secrets of the machine's actions, services and agent.
	RoleSecrets func() []string
	// LastingFiles are the state files that nothing deletes, so one that has gone is reported.
	LastingFiles []damage.File
	// WhileCycling runs cycles. WhilePolling runs one only if a look at the inbox, or at local files, shows the need.
	WhileCycling, WhilePolling While
}

// While keeps the mail moving, and asks finished after each change of it until that says yes.
// It reports false if the time ran out. A timeout of zero is none.
type While func(ctx context.Context, timeout time.Duration, finished func(cycles int) (bool, error)) (bool, error)

// Open makes no request and changes no file.
func Open(s *settings.Settings) *Machine {
	m := &Machine{Name: s.Machine, Settings: s, Box: mailbox.Open(s.LocalRoot, s.Machine), Remote: remote.New(s.Shared()), Damage: damage.Open(s.LocalRoot)}
	m.Remote.KeepStateIn(s.LocalRoot)
	m.Box.Passed, m.Box.Explain, m.Box.SealingKey = m.Passed, m.Explain, m.SealingKey
	m.Key = sync.OnceValues(m.loadKey)
	return m
}

// Is reports whether name means this machine, as the empty name does.
func (m *Machine) Is(name string) bool { return name == "" || name == m.Name }

// Path gives the full path of a name from package layout.
func (m *Machine) Path(name string) string { return filepath.Join(m.Settings.LocalRoot, name) }

// Has reports whether the local folder has a file of that name.
func (m *Machine) Has(name string) bool { return statefile.Exists(m.Path(name)) }

// PagePath gives the path of this machine's page, or of the copy of another's.
func (m *Machine) PagePath(machine, page string) string {
	if machine == m.Name {
		return m.Path(layout.OwnPage(page))
	}
	return m.Path(layout.PeerPage(machine, page))
}

// ReadPage reads no more than a peer would, since one's own pages can be of any size.
func ReadPage(path string) ([]byte, error) {
	return userpath.ReadHead(path, mailbox.MaxPage)
}

// loadKey makes the key on first use, because a machine coming from shell Fleetpost has never run our init.
// A machine that has published under a key gets no new one by itself, since nobody would believe its letters.
func (m *Machine) loadKey() (*signing.Key, error) {
	if !m.Has(layout.Key) {
		if m.hadKey() {
			return nil, m.keyLost()
		}
		if err := m.BeforeFirstKey(); err != nil {
			return nil, err
		}
	}
	return signing.LoadOrCreate(m.Path(layout.Key))
}

func (m *Machine) hadKey() bool { return m.Has(layout.Published) || m.Has(layout.Left) }

func (m *Machine) keyLost() error {
	if m.Has(layout.Left) {
		return fault.New(fault.Refused, "this machine has left its fleet, and its key was deleted").Fix("To come back, run `fleet invite %s` on an admin, and `fleet join` here.", m.Name)
	}
	return fault.New(fault.Damaged, "this machine's key %s is missing", m.Path(layout.Key)).
		Fix("Restore that file from a backup, or run `fleet init --adopt` for a new one, which the other machines must then accept.")
}

// GiveUpLostKey lets a new key be made in place of one that is missing.
func (m *Machine) GiveUpLostKey() error {
	if m.Has(layout.Key) {
		return nil
	}
	return m.forgetKey()
}

// forgetKey sets the sealing key aside too, since whoever has the one key may have the other.
func (m *Machine) forgetKey() error {
	if err := statefile.Rename(m.Path(layout.SealingKey), m.Path(layout.OldSealingKey)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(statefile.Remove(m.Path(layout.Published)), statefile.Remove(m.Path(layout.Left)))
}

// DeleteKey is for a machine that has left its fleet.
func (m *Machine) DeleteKey() error {
	if err := statefile.Write(m.Path(layout.Left), []byte("This machine has left its fleet, and its key was deleted.\n")); err != nil {
		return err
	}
	m.Key = sync.OnceValues(m.loadKey)
	return statefile.Remove(m.Path(layout.Key))
}

// ReplaceKey sets the key aside, so that the next use makes a new one.
func (m *Machine) ReplaceKey() error {
	if err := m.forgetKey(); err != nil {
		return err
	}
	m.Key = sync.OnceValues(m.loadKey)
	return statefile.Rename(m.Path(layout.Key), m.Path(layout.RevokedKey))
}

// Identity is how other machines know this one.
type Identity struct {
	Machine     string `json:"machine"`
	Fingerprint string `json:"fingerprint"`
	PublicKey   string `json:"public_key"`
}

// ID gives this machine's name and key.
func (m *Machine) ID() (Identity, error) {
	key, err := m.Key()
	if err != nil {
		return Identity{}, err
	}
	return Identity{m.Name, key.Fingerprint(), key.Public()}, nil
}

// CheckSettings lists the settings, and warns of those that are doubtful.
func (m *Machine) CheckSettings(_ context.Context, d *doctor.Diagnosis) {
	s := m.Settings
	values := map[string]string{
		"RCLONE_REMOTE": strings.TrimSuffix(m.Remote.String(), s.CoordDir), "COORD_DIR": s.CoordDir, "MACHINE_NAME": s.Machine,
		"FLEET": strings.Join(s.Fleet, " "), "LOCAL_ROOT": s.LocalRoot, "MEMORY_DIR": s.MemoryDir, "TIMER_MINUTE": fmt.Sprint(s.TimerMinute),
	}
	d.Config = s.Path
	for _, origin := range s.Origins() {
		d.Settings = append(d.Settings, doctor.Setting{Origin: origin, Value: values[origin.Key]})
	}
	for _, notice := range s.Notices {
		d.Warn("settings", notice, "Correct the file, or name it with --config.")
	}
	if _, err := os.ReadDir(s.MemoryDir); s.MemoryDir != "" && err != nil {
		d.Warn("settings", "MEMORY_DIR cannot be read: "+err.Error(), "Correct MEMORY_DIR, or leave it empty.")
	}
	d.Pass("settings", "the settings are complete")
	if doctor.OpenToOthers(s.Path) && len(s.Secrets()) > 0 {
		d.Warn("settings", s.Path+" holds secrets, and other users can read it", doctor.ChmodFix(s.Path))
	}
}

// CheckKey makes sure that the key is there, and private.
func (m *Machine) CheckKey(_ context.Context, d *doctor.Diagnosis) {
	if !m.Has(layout.Key) {
		if m.hadKey() {
			d.Failed("key", m.keyLost())
		} else {
			d.Warn("key", "this machine has no key yet", "Run `fleet init`.")
		}
		return
	}
	id, err := m.ID()
	if err == nil {
		err = m.checkPrivate(layout.Key)
	}
	if !d.Failed("key", err) {
		d.Pass("key", "this machine signs as %s", id.Fingerprint)
	}
}

func (m *Machine) checkPrivate(key string) error {
	if doctor.OpenToOthers(m.Path(key)) {
		return fault.New(fault.Refused, "the permissions of %s let other users read the key", m.Path(key)).Fix("%s", doctor.ChmodFix(m.Path(key)))
	}
	return nil
}
