package benchmarks_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// BenchmarkQuiet times a cycle with no news as the fleet grows, against shell Fleetpost's steps.
func BenchmarkQuiet(b *testing.B) {
	c := newCrowd(b, build(b, "fleet"))
	amongTen := make(map[link]time.Duration)
	for _, size := range []struct {
		others  int
		speedUp float64
	}{{10, 20}, {50, 80}, {1000, 0}} {
		b.Run(fmt.Sprint(size.others), func(b *testing.B) {
			c.growTo(size.others)
			if size.speedUp == 0 {
				c.addHandled()
			}
			forget := c.catchUp()
			eachLink(b, func(b *testing.B, l link) {
				s := l.serve(b, c.dir)
				took := c.quietCycle(b, s, forget)
				if size.others == 10 {
					amongTen[l] = took
				}
				switch {
				case size.speedUp > 0:
					s.speedUp(b, took, c.shellCycle(b, s), size.speedUp, "times-faster")
				case amongTen[l] == 0: // That one was not asked for.
				case s.delay == far:
					target(b, took.Seconds()/amongTen[l].Seconds(), 2, "times-10's")
				default:
					report(b, took.Seconds()/amongTen[l].Seconds(), "times-10's")
				}
			})
		})
	}
}

// catchUp lets the laptop learn of every machine. The function that it returns makes
// their pulses new to it again, as they are when all run at the same pace.
func (c *crowd) catchUp() (forget func()) {
	c.pulseAt(time.Now().Add(-time.Hour))
	c.laptop.fleet("sync")
	path := c.laptop.local("state/peers.json")
	before, err := os.ReadFile(path)
	testkit.Must(c.b, err)
	c.pulseAt(time.Now().Add(-time.Minute))
	return func() { write(c.b, path, before) }
}

// addHandled gives the laptop its past: in history, in its archive and in handled/.
func (c *crowd) addHandled() {
	inventHistory(c.laptop, c.desktop)
	for n := range pastLetters {
		key := mailbox.Digest(fmt.Append(nil, n))[:32]
		write(c.b, c.shared("laptop/inbox/handled/"+key+".md"), nil)
		write(c.b, c.laptop.local("archive/"+key[:2]+"/"+key), nil)
	}
}

func (c *crowd) quietCycle(b *testing.B, s *server, forget func()) time.Duration {
	s.sync(b, c.laptop) // The server reads its folders.
	var cycles []run
	var peak float64
	for range 5 {
		forget()
		cycle := s.sync(b, c.laptop)
		if !strings.HasPrefix(string(cycle.stdout), "Nothing new.") {
			b.Fatalf("the cycle was not quiet:\n%s", cycle.stdout)
		}
		cycles, peak = append(cycles, cycle), max(peak, cycle.peakMiB())
	}
	slices.SortFunc(cycles, func(a, b run) int { return cmp.Compare(a.took, b.took) })
	middle := cycles[len(cycles)/2]
	s.describe(b, middle)
	target(b, peak, maxMiB, "peak-MiB")
	return middle.took
}

// shellCycle starts rclone once for each step of shell Fleetpost's quiet cycle, in its order.
func (c *crowd) shellCycle(b *testing.B, s *server) (took time.Duration) {
	shared, mirror := s.remote+sharedFolder+"/", b.TempDir()+"/"
	finish(b, rclone(b, "copy", c.shared(""), mirror)) // It has run before, and has nothing to fetch.
	heartbeat := filepath.Join(b.TempDir(), mailbox.HeartbeatFile)
	write(b, heartbeat, []byte(time.Now().UTC().Format(time.RFC3339)+"\n"))

	steps := [][]string{
		{"mkdir", shared + "laptop/inbox"},
		{"sync", shared + "laptop/inbox", mirror + "laptop/inbox", "--exclude", "handled/**"},
		{"copy", shared + mailbox.ProtocolFile, mirror},
	}
	for _, name := range c.others {
		steps = append(steps,
			[]string{"lsf", shared + name + "/"},
			[]string{"copy", shared + name + "/" + mailbox.CapabilitiesFile, mirror + name},
			[]string{"copy", shared + name + "/" + mailbox.HeartbeatFile, mirror + name},
			[]string{"lsf", shared + name + "/inbox/"},
		)
	}
	s.requests.Store(0)
	for _, step := range append(steps, []string{"copy", heartbeat, shared + "laptop"}) {
		took += finish(b, rclone(b, step...)).took
	}
	return took
}
