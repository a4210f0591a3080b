package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestSummarize(t *testing.T) {
	const skipReport = "ok  \tp\t0.0s\nskipped p T: needs git\n0 passed, 0 failed, 1 skipped\n"
	for _, c := range []struct {
		name        string
		said        string // by the package's one test
		test, pkg   string // how each ended
		forbidSkips bool
		want        string
		good        bool
	}{
		{"pass", "chatter\n", "pass", "pass", true, "ok  \tp\t0.0s\n1 passed, 0 failed, 0 skipped\n", true},
		{"fail", "got 2\n", "fail", "fail", false, "got 2\n0 passed, 1 failed, 0 skipped\n", false},
		{"skip", "  needs git\n", "skip", "pass", false, skipReport, true},
		{"skip in CI", "  needs git\n", "skip", "pass", true, skipReport, false},
		{"left out by -short", "  a_test.go:9: left out by -short\n", "skip", "pass", false, "ok  \tp\t0.0s\n0 passed, 0 failed, 0 skipped\n", false},
		{"timeout", "panic\n", "", "fail", false, "panic\n--- FAIL: T (did not finish)\n0 passed, 1 failed, 0 skipped\n", false},
		{"failure outside a test", "", "pass", "fail", false, "1 passed, 0 failed, 0 skipped\n", false},
		{"nothing ran", "", "", "skip", false, "0 passed, 0 failed, 0 skipped\n", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			var in bytes.Buffer
			for _, e := range []event{
				{Action: "start", Package: "p"},
				{Action: "output", Package: "p", Test: "T", Output: c.said},
				{Action: c.test, Package: "p", Test: "T"},
				{Action: c.pkg, Package: "p"},
			} {
				if err := json.NewEncoder(&in).Encode(e); err != nil {
					t.Fatal(err)
				}
			}
			var out strings.Builder
			err := summarize(&in, &out, c.forbidSkips)
			if out.String() != c.want || (err == nil) != c.good {
				t.Errorf("got %q, %v; want %q, good %v", out.String(), err, c.want, c.good)
			}
		})
	}
}
