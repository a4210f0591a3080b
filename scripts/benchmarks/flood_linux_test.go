package benchmarks_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// BenchmarkFlood has one cycle receive 200 letters of the largest size, under a cap on its memory.
func BenchmarkFlood(b *testing.B) {
	const letters, capMiB = 200, 512
	program, line := build(b, "fleet"), "Build it, run the tests, and say what failed in them, and why.\n"
	body := strings.Repeat(line, letter.MaxBody/len(line))
	for _, form := range []string{"sealed", "signed", "unsigned"} {
		b.Run(form, func(b *testing.B) {
			start, signed := newCrowd, form != "unsigned"
			if form == "signed" {
				start = newPlainCrowd
			}
			c := start(b, program)
			if signed {
				c.deliver(letters, body, request)
			}
			for n := 0; !signed && n < letters; n++ {
				write(b, c.shared(fmt.Sprintf("laptop/inbox/%d.md", n)), fmt.Appendf(nil, "# Letter %d\n\n**From:** desktop\n\n%s", n, body))
			}
			cycle := c.laptop.command("sync", "--json")
			capped := exec.Command("sh", append([]string{"-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, capMiB<<10), "sh"}, cycle.Args...)...)
			capped.Dir, capped.Env = cycle.Dir, cycle.Env
			received := finish(b, capped)
			if got := decode[fleet.SyncResult](b, received).Status.PendingCount; got != letters {
				b.Fatalf("%d letters wait, want %d", got, letters)
			}
			if signed {
				c.wantVerified(letters)
			}
			b.Log(received.cost())
			target(b, received.peakMiB(), capMiB, "MiB")
		})
	}
}
