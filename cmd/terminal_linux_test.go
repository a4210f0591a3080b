package cmd_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// onTerminal gives all that `fleet` writes to a real terminal. The variables are added to its environment.
func (m *machine) onTerminal(variables []string, args ...string) string {
	m.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(m.t, err)
	defer screen.Close()
	testkit.Must(m.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Must(m.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(m.t, err)

	r := &run{t: m.t, cmd: m.command("fleet", args...)}
	r.cmd.Stdout, r.cmd.Stderr, r.cmd.Env = terminal, terminal, slices.Concat(m.env, variables)
	testkit.Must(m.t, r.cmd.Start())
	testkit.Must(m.t, terminal.Close())
	shown, _ := io.ReadAll(screen) // It ends in an error once the program has gone.
	r.wait()
	return string(shown)
}

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	t.Parallel()
	laptop := join(t, loopback.Local(t), "laptop")
	for _, args := range [][]string{{"doctor"}, {"read", "nothing"}} {
		piped := laptop.fleet(args...)
		for where, test := range map[string]struct {
			output string
			colour bool
		}{
			"a terminal":      {laptop.onTerminal(nil, args...), true},
			"an empty switch": {laptop.onTerminal([]string{"NO_COLOR="}, args...), true},
			"NO_COLOR":        {laptop.onTerminal([]string{"NO_COLOR=1"}, args...), false},
			"a dumb terminal": {laptop.onTerminal([]string{"TERM=dumb"}, args...), false},
			"JSON":            {laptop.onTerminal(nil, append(args, "--json")...), false},
			"a pipe":          {piped.stdout.String() + piped.stderr.String(), false},
		} {
			if test.output == "" || strings.Contains(test.output, "\x1b[") != test.colour {
				t.Errorf("%s with %s: %q", args, where, test.output)
			}
		}
	}
}

func TestATransferShowsABarOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	remote := loopback.WebDAV(t)
	laptop, desktop := pair(t, remote)
	testkit.Must(t, os.WriteFile(filepath.Join(laptop.home, "video"), make([]byte, 9<<20), 0o600))
	sent := document[fleet.Receipt](laptop.fleet(append(sendArgs("desktop", "Video", "Watch it"), "--attach", "video")...).exits(0))
	desktop.sync()
	remote.Throttle(12 << 20)

	barThenWiped := regexp.MustCompile(`(?s)\r\[=* *\] +\d+% of 9 MiB  download video.*\r +\r.*Saved `)
	if shown := desktop.onTerminal(nil, "read", sent.ID, "--save", "terminal"); !barThenWiped.MatchString(shown) {
		t.Errorf("a terminal got %q", shown)
	}
	if piped := desktop.fleet("read", sent.ID, "--save", "pipe").exits(0); piped.stderr.Len() > 0 {
		t.Errorf("a pipe got %q", &piped.stderr)
	}
	events := desktop.fleet("read", sent.ID, "--save", "json", "--json").exits(0).stderr.String()
	if first, _, _ := strings.Cut(events, "\n"); decode[event.Event](t, []byte(first)).Total != 9<<20 {
		t.Errorf("--json gave the events %s", events)
	}
}
