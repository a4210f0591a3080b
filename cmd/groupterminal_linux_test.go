package cmd_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestWhatAGroupsMachinesPrintStaysText(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t), "web-1", "web-2")
	g.members[0].put("says", "<b>%s</b> \x1b[2J\x1b]0;title\a\rover\u202e\u009b\n\nMACHINE STATE\nweb-2 succeeded\n")
	g.members[1].put("fail", "")
	group := g.collect(g.laptop.job(0, "run", "test", "--to", "web-*", "--attach", "input"), g.members...)

	ownColour := regexp.MustCompile("\x1b\\[(0|1|3[123])m")
	for _, args := range [][]string{
		{"job", group.ID}, {"job", group.ID, "--json"}, {"job", group.ID, "--save", "\x1b[2Jsaved"}, {"cancel", group.ID}, {"jobs"},
		{"run", "test", "--to", "tag:\x1b[2J<b>"}, {"run", "test", "--to", "web-1,\x1b[2J<b>"},
		{"run", "test", "--to", "web-*", "--arg", "\x1b[2J=\a"}, {"run", "test", "--to", "web-[12\x1b]"},
	} {
		piped := g.laptop.fleet(args...)
		onTerminal := strings.ReplaceAll(ownColour.ReplaceAllString(g.laptop.onTerminal(nil, args...), ""), "\r\n", "\n")
		for _, shown := range []string{piped.stdout.String() + piped.stderr.String(), onTerminal} {
			if shown == "" || shown != plaintext.Block(shown) {
				t.Errorf("fleet %q showed %q", args, shown)
			}
		}
	}

	shown := g.laptop.fleet("job", group.ID)
	shown.says("  | <b>%s</b> ", "  | web-2 succeeded\n")
	rows := teamRows(shown.stdout.String())
	testkit.Equal(t, len(rows), 2)
	testkit.Equal(t, strings.HasPrefix(rows[1], "web-2 failed "), true)
}
