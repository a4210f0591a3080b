package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// event is one line of `go test -json`; see `go doc test2json`.
type event struct {
	Action  string
	Package string
	Test    string // empty for the package itself
	Output  string
	Elapsed float64
}

type report struct {
	out         io.Writer
	forbidSkips bool
	// running holds, by package and test, the output of what has not ended yet.
	running        map[string]map[string][]string
	passed, failed int
	skipped        []string
	broken         bool // a package failed, with or without a failing test
}

// summarize reports on a stream of events, and returns an error unless the run was good.
func summarize(events io.Reader, out io.Writer, forbidSkips bool) error {
	r := report{out: out, forbidSkips: forbidSkips, running: map[string]map[string][]string{}}
	for decoder := json.NewDecoder(events); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			return fmt.Errorf("reading the output of go test: %w", err)
		}
		r.add(e)
	}
	for _, skip := range r.skipped {
		fmt.Fprintln(out, "skipped", skip)
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped\n", r.passed, r.failed, len(r.skipped))
	switch {
	case r.broken:
		return errors.New("a package failed to build or to pass its tests")
	case forbidSkips && len(r.skipped) > 0:
		return errors.New("with CI=true no test may be skipped")
	case r.passed+len(r.skipped) == 0:
		return errors.New("no test ran")
	}
	return nil
}

func (r *report) add(e event) {
	switch e.Action {
	case "build-output":
		fmt.Fprint(r.out, e.Output)
	case "start":
		r.running[e.Package] = map[string][]string{}
	case "run":
		r.running[e.Package][e.Test] = nil
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			r.running[e.Package][e.Test] = append(r.running[e.Package][e.Test], e.Output)
		}
	case "pass", "fail", "skip":
		if e.Test == "" {
			r.endPackage(e)
		} else {
			r.endTest(e)
		}
	}
}

func (r *report) endTest(e event) {
	output := r.running[e.Package][e.Test]
	delete(r.running[e.Package], e.Test)
	switch e.Action {
	case "pass":
		r.passed++
	case "fail":
		r.failed++
		fmt.Fprint(r.out, strings.Join(output, ""))
	case "skip":
		if strings.HasSuffix(skipReason(output), testkit.LeftOut) && !r.forbidSkips {
			return
		}
		r.skipped = append(r.skipped, fmt.Sprintf("%s %s: %s", e.Package, e.Test, skipReason(output)))
	}
}

func (r *report) endPackage(e event) {
	switch e.Action {
	case "pass":
		fmt.Fprintf(r.out, "ok  \t%s\t%.1fs\n", e.Package, e.Elapsed)
	case "fail":
		r.broken = true
		// A timeout or an exit ends the package with tests still running.
		left := r.running[e.Package]
		for _, test := range slices.Sorted(maps.Keys(left)) {
			if test != "" {
				r.failed++
				fmt.Fprintf(r.out, "%s--- FAIL: %s (did not finish)\n", strings.Join(left[test], ""), test)
			}
		}
		fmt.Fprint(r.out, strings.Join(left[""], ""))
	}
}

// skipReason is the last thing that a test said before it was skipped.
func skipReason(output []string) string {
	var reason string
	for _, line := range output {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "--- SKIP") {
			reason = line
		}
	}
	return cmp.Or(reason, "no reason given")
}
