package publish

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/mailbox"
)

const maxClockSkew = 2 * time.Minute

// Check is the doctor's check of the remote, and of this machine's place in it.
func (p *Publisher) Check(ctx context.Context, d *doctor.Diagnosis) {
	p.self.Remote.RetryLogin()
	visit, err := p.self.Survey(ctx, local.CycleTimeout)
	if d.Failed("remote", err) {
		return
	}
	d.Pass("remote", "%s can be reached", p.self.Remote)
	checkHostKeys(d, visit)
	if d.Failed("password", visit.CheckNoSecondFleet(ctx)) || d.Failed("layout", visit.CheckHome()) || d.Failed("layout", visit.CheckDotFiles(ctx)) {
		return
	}
	p.checkLayout(d, visit)
	if !p.self.Has(layout.Key) {
		return // Comparing keys would make a new one, where the owner may want to restore the old.
	}
	if _, err := p.checkOwner(ctx, visit); d.Failed("name", err) {
		return
	}
	d.Pass("name", "no other key is published as %s", p.self.Name)
	ahead, err := visit.Probe(ctx)
	if fault.Is(err, fault.Unreachable) {
		err = fault.New(fault.Refused, "the shared folder can be listed but not written to: %w", err).
			Fix("Give this machine's login the right to write and delete there, and check the remote's free space.")
	}
	if d.Failed("writing", err) {
		return
	}
	d.Pass("writing", "a file was written, read back and removed")
	checkClock(d, visit, ahead)
}

func checkHostKeys(d *doctor.Diagnosis, visit *mailbox.Visit) {
	for _, key := range visit.HostKeys() {
		switch {
		case key.Unchecked:
			d.Warn("host key", "any server may pose as "+key.Address+", since known_hosts_file is none",
				"Clear that option with `fleet remote`. The key is then pinned on first use.")
		case key.Fingerprint != "":
			d.Add(finding.Pass("host key", key.Address+" has the key that it had on first use, "+key.Fingerprint))
		}
	}
}

func (p *Publisher) checkLayout(d *doctor.Diagnosis, visit *mailbox.Visit) {
	var missing []string
	if _, found := visit.Shared().File(mailbox.StartFile); !found {
		missing = append(missing, mailbox.StartFile)
	}
	for _, page := range []string{mailbox.DescriptorFile, mailbox.CapabilitiesFile} {
		if _, found := visit.Own().File(page); !found {
			missing = append(missing, p.self.Name+"/"+page)
		}
	}
	if len(visit.Pulses(p.self.Name)) == 0 {
		missing = append(missing, "this machine's pulse")
	}
	if len(missing) > 0 {
		d.Warn("layout", "the shared folder lacks "+strings.Join(missing, ", "), "Run `fleet init`, which only finishes the set-up.")
	} else {
		d.Pass("layout", "this machine's folder is complete")
	}
	known, _ := p.peers.View() // The doctor has already reported it if it cannot be read.
	for _, name := range p.self.Settings.Fleet {
		if !visit.Has(name) && slices.Contains(known.Others, name) {
			d.Warn("layout", name+" is in FLEET but has no folder", "Run `fleet init` on it, or correct FLEET.")
		}
	}
	if doubled := visit.Doubled(); len(doubled) > 0 {
		d.Warn("duplicates", "these folders exist twice: "+strings.Join(doubled, ", "),
			"Run `fleet sync` on the machine that each belongs to, which merges them. For any that stay, move one's files into the other and delete it.")
	} else {
		d.Pass("duplicates", "no folder exists twice")
	}
}

func checkClock(d *doctor.Diagnosis, visit *mailbox.Visit, remoteAhead time.Duration) {
	const fix = "Turn on automatic time on the machine whose clock is wrong. Letters and jobs expire by it."
	if remoteAhead.Abs() > maxClockSkew {
		d.Warn("clock", "this machine's clock and the remote's are "+duration.Roughly(remoteAhead.Abs())+" apart", fix)
	}
	for _, name := range visit.Folders() {
		for _, pulse := range visit.Pulses(name) {
			if ahead := time.Until(pulse.At) - remoteAhead; !pulse.At.IsZero() && ahead > maxClockSkew {
				d.Warn("clock", "the last cycle of "+name+" lies "+duration.Roughly(ahead)+" in the future", fix)
			}
		}
	}
	d.Pass("clock", "no clock skew shows in the shared folder")
}
