package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestFindingsAndTheVerdict(t *testing.T) {
	pass := func(_ context.Context, d *Diagnosis) { d.Pass("key", "it is in order") }
	passOther := func(_ context.Context, d *Diagnosis) { d.Pass("timer", "it is in order") }
	warn := func(_ context.Context, d *Diagnosis) { d.Warn("key", "it is old", "Renew it.") }
	fail := func(_ context.Context, d *Diagnosis) { d.Failed("key", errors.New("it is gone")) }
	noError := func(_ context.Context, d *Diagnosis) { d.Failed("key", nil) }
	for name, c := range map[string]struct {
		checks []Check
		want   string
		ok     bool
	}{
		"no error is no finding":              {[]Check{noError}, "", true},
		"a check may pass twice":              {[]Check{pass, pass}, "key ok, key ok", true},
		"a warning fails nothing":             {[]Check{warn, passOther}, "key warning, timer ok", true},
		"a check that warned does not pass":   {[]Check{warn, pass}, "key warning", true},
		"a check that failed does not pass":   {[]Check{fail, pass}, "key failed", false},
		"later checks run, and undo no fault": {[]Check{fail, passOther}, "key failed, timer ok", false},
	} {
		t.Run(name, func(t *testing.T) {
			d := Run(t.Context(), settings.Source{}, c.checks...)
			var got []string
			for _, f := range d.Findings {
				got = append(got, f.Check+" "+string(f.Verdict))
			}
			testkit.Equal(t, strings.Join(got, ", "), c.want)
			testkit.Equal(t, d.OK, c.ok)
		})
	}
}

func TestAFailureKeepsItsMessageAndHint(t *testing.T) {
	var d Diagnosis
	testkit.Equal(t, d.Failed("key", nil), false)
	testkit.Equal(t, d.Failed("key", fault.New(fault.Damaged, "it is gone").Fix("Restore it.")), true)
	testkit.DeepEqual(t, d.Findings, []finding.Finding{{Check: "key", Verdict: finding.Failed, Message: "it is gone", Fix: "Restore it."}})
	testkit.Equal(t, d.HasSaid("it is gone"), true)
	testkit.Equal(t, d.HasSaid("gone"), false)
}

func TestFilesThatOthersCanRead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.env")
	testkit.Equal(t, OpenToOthers(file), false)
	testkit.WriteFile(t, file, "")
	for mode, open := range map[fs.FileMode]bool{0o600: false, 0o700: false, 0o640: true, 0o604: true} {
		testkit.Must(t, os.Chmod(file, mode))
		if got := OpenToOthers(file); got != (open && runtime.GOOS != "windows") {
			t.Errorf("mode %o gave %v", mode, got)
		}
	}
}

func TestTheChmodFixQuotesItsPath(t *testing.T) {
	testkit.Equal(t, ChmodFix("/home/o'neil/my key"), `Run: chmod 600 '/home/o'\''neil/my key'`)
}
