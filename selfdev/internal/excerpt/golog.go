package excerpt

import (
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const maxOpenTests = 10_000

var goEvent = lazyregexp.New(`^\s*(?:===|---) (RUN|CONT|NAME|PASS|SKIP|FAIL):? +(\S+)`)

// goLogs holds the last lines of each Go test until its verdict. With -v, those of all its siblings come between.
type goLogs struct {
	running string
	open    map[string][]line
}

// take gives a test's lines when l says that it failed.
func (g *goLogs) take(l line) (failed []line) {
	event := goEvent.FindStringSubmatch(l.text)
	switch {
	case event == nil:
		g.log(l)
	case strings.HasPrefix(l.text, "==="):
		g.running = event[2]
	default:
		if event[1] == "FAIL" {
			failed = g.open[event[2]]
		}
		delete(g.open, event[2])
		g.running = ""
	}
	return failed
}

func (g *goLogs) log(l line) {
	lines, known := g.open[g.running]
	if g.running == "" || !known && len(g.open) == maxOpenTests {
		return
	}
	if g.open == nil {
		g.open = make(map[string][]line)
	}
	g.open[g.running] = append(lines[max(len(lines)+1-linesBefore, 0):], l)
}
