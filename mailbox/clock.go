package mailbox

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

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
