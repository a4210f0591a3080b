package fleet

import (
	"context"
	"fmt"
	"strings"
)

// Departure is a machine that has left its fleet.
type Departure struct {
	Machine      string `json:"machine"`
	TimerRemoved bool   `json:"timer_removed"`
	// Left is what is still there.
	Left  []Leftover `json:"left"`
	Notes []string   `json:"notes"`
}

// Leftover is a file or folder that [Machine.Leave] did not delete.
type Leftover struct {
	Path string `json:"path"`
	What string `json:"what"`
}

// Leave revokes this machine's key and removes its timer. It deletes no mail, and stops no service.
// The timer stays until the revocation is published.
func (m *Machine) Leave(ctx context.Context) (Departure, error) {
	notes, err := m.Roster.Leave(ctx)
	if err != nil {
		return Departure{}, err
	}
	removed, err := m.Timer.Remove(ctx)
	if err != nil {
		return Departure{}, m.self.Describe(fmt.Errorf("this machine has left, but its timer is still there: %w", err))
	}
	d := Departure{Machine: m.self.Name, TimerRemoved: removed.Removed, Notes: append([]string{}, notes...), Left: []Leftover{
		{m.self.Settings.LocalRoot, "its local folder, with its mail and history"},
		{strings.TrimSuffix(m.self.Remote.String(), "/") + "/" + m.self.Name, "its folder, where the others read that it has left"},
	}}
	if m.self.Settings.Path != "" {
		d.Left = append(d.Left, Leftover{m.self.Settings.Path, "its settings"})
	}
	own, _ := m.Deploys.Services(m.self.Name) // It fails on a machine that is no watcher.
	for _, service := range own.Services {
		d.Notes = append(d.Notes, fmt.Sprintf("The service %[1]s was not stopped. `fleet service remove %[1]s` removes it.", service.Name))
	}
	return d, nil
}
