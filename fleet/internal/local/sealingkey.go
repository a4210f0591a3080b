package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

var sealingKeyFile = damage.File{
	Name: layout.SealingKey, Cost: "the letters that were sealed to that key and not yet fetched cannot be opened",
	Fix: "A cycle publishes a new key, and the other machines then send those letters again.",
}

// SealingKey gives the key that opens this machine's mail, or nil if it has none. A damaged one is set aside.
func (m *Machine) SealingKey() (*sealing.Key, error) {
	key, _, err := damage.Load(m.Damage, sealingKeyFile, readSealingKey)
	return key, err
}

func readSealingKey(path string) (*sealing.Key, bool, error) {
	file, err := statefile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fault.New(fault.Failed, "this machine's sealing key cannot be read: %w", err).Fix("Correct its owner and permissions, or delete it for a new one.")
	}
	key, err := sealing.ParseKey(plaintext.DecodeLines(file))
	if err != nil {
		return nil, false, fault.New(fault.Damaged, "%s is not a sealing key", path)
	}
	return key, true, nil
}

// SealingKeyToPublish gives the public key for the descriptor, or "" with SEAL=off. Unlike the key that signs,
// a lost one is simply replaced, since the descriptor vouches for the new one. The caller holds the mail lock.
func (m *Machine) SealingKeyToPublish(published string) (string, error) {
	if m.Settings.Seal == settings.SealOff {
		return "", nil
	}
	key, err := m.SealingKey()
	if err != nil {
		return published, err
	}
	if key != nil {
		return key.String(), nil
	}
	if published != "" {
		if err := m.Damage.Report(sealingKeyFile); err != nil {
			return published, err
		}
	}
	key, err = sealing.NewKey()
	if err == nil {
		err = statefile.Write(m.Path(layout.SealingKey), fmt.Appendf(nil, "# This age key opens the mail of %s.\n%s\n", m.Name, key.Secret()))
	}
	if err != nil {
		return published, err
	}
	return key.String(), nil
}

// CheckSealingKey makes sure that the key is there, and private.
func (m *Machine) CheckSealingKey(_ context.Context, d *doctor.Diagnosis) {
	const check = "sealing key"
	key, err := m.SealingKey()
	if key != nil {
		err = m.checkPrivate(layout.SealingKey)
	}
	switch {
	case d.Failed(check, err):
	case m.Settings.Seal == settings.SealOff:
		d.Warn(check, "SEAL is off, so whoever reads the storage can read the mail to this machine", "Remove SEAL from the settings, and run `fleet sync`.")
	case key == nil:
		d.Warn(check, "this machine has no sealing key", "Run `fleet sync`, which makes and publishes one.")
	default:
		d.Pass(check, "mail to this machine is sealed to the key %s", key.ID())
	}
}
