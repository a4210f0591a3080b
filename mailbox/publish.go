package mailbox

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// Pulse is a machine's sign of life. Its name says which descriptor is current.
type Pulse struct {
	// Digest is the SHA-256 of the machine's descriptor file.
	Digest string
	// At is when it was written, or zero where the backend does not say.
	At time.Time

	file remote.File
}

var pulseName = lazyregexp.New(`^(.+)\.([0-9a-f]{64})$`)

func readPulses(listing remote.Listing) map[string][]Pulse {
	pulses := make(map[string][]Pulse, len(listing.Files))
	for _, file := range listing.Files {
		if name := pulseName.FindStringSubmatch(file.Name); name != nil {
			pulse := Pulse{Digest: name[2], file: file}
			if file.HasTime() {
				pulse.At = file.Modified
			}
			pulses[name[1]] = append(pulses[name[1]], pulse)
		}
	}
	return pulses
}

// Pulses gives a machine's pulses: none for shell Fleetpost, two while it is changing them.
func (v *Visit) Pulses(machine string) []Pulse { return v.pulses[machine] }

// HasPulse is [Visit.Pulses] for any visit. One from [ListRoot] takes a listing for it.
func (v *Visit) HasPulse(ctx context.Context, machine string) (bool, error) {
	if v.pulses != nil {
		return len(v.pulses[machine]) > 0, nil
	}
	listing, err := v.folder.List(ctx, pulseDir)
	return len(readPulses(listing)[machine]) > 0, err
}

// Page is a file for this machine's folder.
type Page struct {
	Name string
	Data []byte
}

// Publish writes the changed pages, then the pulse and the heartbeat, and last removes
// this machine's other pulses. So a reader who sees a pulse finds its files.
func (v *Visit) Publish(ctx context.Context, changed []Page, digest string) error {
	write := func(page Page) error {
		return v.folder.Write(ctx, path.Join(v.me, page.Name), page.Data, v.own.Named(page.Name)...)
	}
	for _, page := range changed {
		if err := write(page); err != nil {
			return err
		}
	}
	var current, outdated []remote.File
	for _, pulse := range v.pulses[v.me] {
		if pulse.Digest == digest {
			current = append(current, pulse.file)
		} else {
			outdated = append(outdated, pulse.file)
		}
	}
	now := []byte(time.Now().UTC().Format(time.RFC3339) + "\n")
	if err := parallel.All(
		func() error { return v.folder.Write(ctx, path.Join(pulseDir, v.me+"."+digest), now, current...) },
		func() error { return write(Page{HeartbeatFile, now}) },
	); err != nil {
		return err
	}
	if safeguard.Removed(safeguard.OwnPulsesOnly) && len(outdated) > 0 {
		for name, theirs := range v.pulses {
			if name != v.me {
				outdated = append(outdated, theirs[0].file)
			}
		}
	}
	return parallel.Each(v.Parallel(), outdated, func(_ int, pulse remote.File) error { return v.folder.Remove(ctx, pulse) })
}

// MoveIn makes this machine's folder, and writes those of the shared pages that are absent.
// Nothing else creates a machine's folder.
func (v *Visit) MoveIn(ctx context.Context, descriptor []byte, shared ...Page) error {
	// The descriptor goes first: it is what shows the folder to be ours after a kill.
	if err := v.folder.Write(ctx, path.Join(v.me, DescriptorFile), descriptor); err != nil {
		return err
	}
	// One at a time, since folders made concurrently can come out twice on Drive.
	for _, dir := range []string{handledDir(v.me), pulseDir} {
		if err := v.folder.Mkdir(ctx, dir); err != nil {
			return err
		}
	}
	for _, page := range shared {
		if _, found := v.root.File(page.Name); !found {
			if err := v.folder.Write(ctx, page.Name, page.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxPulsesRead bounds the cost of [Visit.PulseTimes] on a backend that keeps no times.
const maxPulsesRead = 20

// ServerTime gives the time by the storage's clock, or zero if its files do not show that.
func (v *Visit) ServerTime(ctx context.Context) (time.Time, error) {
	return v.folder.ServerTime(ctx, path.Join(v.me, ".keep-clock"))
}

// PulseTimes gives when each of these machines last wrote a pulse. It leaves out those that it cannot tell.
func (v *Visit) PulseTimes(ctx context.Context, machines ...string) (times []time.Time) {
	reads := 0
	for _, machine := range machines {
		for _, pulse := range v.pulses[machine] {
			at := pulse.At
			if at.IsZero() && reads < maxPulsesRead {
				reads++
				data, _ := v.folder.Read(ctx, pulse.file, MaxPage) // It is then left out.
				at = ParseHeartbeat(data)
			}
			if !at.IsZero() {
				times = append(times, at)
			}
		}
	}
	return times
}

// ParseHeartbeat gives the zero time for anything but a heartbeat.
func ParseHeartbeat(data []byte) time.Time {
	at, _ := time.Parse(time.RFC3339, strings.TrimSpace(plaintext.Decode(data)))
	at = at.UTC()
	if at.Year() < 1 || at.Year() > 9999 {
		return time.Time{}
	}
	return at
}
