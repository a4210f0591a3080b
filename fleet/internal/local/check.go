package local

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/fault"
)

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
		if m.Has(layout.Published) {
			d.Failed("key", m.keyLost())
		} else {
			d.Warn("key", "this machine has no key yet", "Run `fleet init`.")
		}
		return
	}
	id, err := m.ID()
	if err == nil && doctor.OpenToOthers(m.Path(layout.Key)) {
		err = fault.New(fault.Refused, "the permissions of %s let other users read the key", m.Path(layout.Key)).Fix("%s", doctor.ChmodFix(m.Path(layout.Key)))
	}
	if !d.Failed("key", err) {
		d.Pass("key", "this machine signs as %s", id.Fingerprint)
	}
}
