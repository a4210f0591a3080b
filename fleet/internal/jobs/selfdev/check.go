package selfdev

import (
	"context"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

// Check implements [jobs.Kind].
func (a *Agent) Check(ctx context.Context, d *doctor.Diagnosis) { Check(ctx, d, a.self.Secrets()) }

// Check is the doctor's check of self-dev, with or without a mailbox. It adds nothing on a machine that has no self-dev settings.
func Check(ctx context.Context, d *doctor.Diagnosis, mailboxSecrets []string) {
	loaded, err := settings.LoadSelfDev(d.Source)
	if err != nil {
		// A file that cannot be read at all has been reported already.
		if !d.HasSaid(err.Error()) {
			d.Failed("self-dev settings", err)
		}
		return
	}
	for _, notice := range loaded.Notices {
		if !d.HasSaid(notice) {
			d.Warn("self-dev settings", notice, "Correct the file, or name it with --config.")
		}
	}
	if !loaded.Wanted {
		return
	}
	s := NewLocal(loaded, mailboxSecrets)
	for _, f := range selfdev.Doctor(ctx, s.config) {
		f.Check = "self-dev " + f.Check
		d.Add(f)
	}
	checkAgent(d, s.Agent())
}

func checkAgent(d *doctor.Diagnosis, config agent.Config) {
	const check = "self-dev agent"
	if config.Planner == "" || d.Failed(check, config.Check()) {
		return
	}
	if err := agent.CanDeliver(config.Allow); err != nil {
		d.Warn(check, "no request by mail can work: "+err.Error(), fault.From(err).Hint)
	} else if config.Remote == "" {
		d.Warn(check, "SELF_DEV_REPO_REMOTE is not set, so a request works on whichever checkout a cycle starts in", "Set it: a timer starts in none.")
	} else {
		d.Pass(check, "%s, with %s", config.Planner, strings.Join(config.Allow, ", "))
	}
}
