// Package doctor collects the findings of `fleet doctor`. Each package brings its own checks.
package doctor

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/finding"
)

// Setting is a setting's value, and where it came from.
type Setting struct {
	settings.Origin
	Value string `json:"value"`
}

// Diagnosis is what the checks have found so far.
type Diagnosis struct {
	// OK is false if any check failed.
	OK       bool              `json:"ok"`
	Config   string            `json:"config"`
	Settings []Setting         `json:"settings"`
	Findings []finding.Finding `json:"findings"`
	// Source is where the settings were looked for.
	Source settings.Source `json:"-"`
}

// Check adds its findings on one part of the set-up. It adds none for a role that this machine does not have.
type Check func(context.Context, *Diagnosis)

// Run runs the checks in order, each whatever the others found.
func Run(ctx context.Context, source settings.Source, checks ...Check) Diagnosis {
	d := Diagnosis{OK: true, Settings: []Setting{}, Source: source}
	for _, check := range checks {
		check(ctx, &d)
	}
	return d
}

// Add records a finding.
func (d *Diagnosis) Add(f finding.Finding) {
	d.OK, d.Findings = d.OK && f.Verdict != finding.Failed, append(d.Findings, f)
}

// Pass records what is in order, unless that check has found something amiss.
func (d *Diagnosis) Pass(check, format string, args ...any) {
	if !slices.ContainsFunc(d.Findings, func(f finding.Finding) bool { return f.Check == check && f.Verdict != finding.OK }) {
		d.Add(finding.Pass(check, fmt.Sprintf(format, args...)))
	}
}

// Warn records what is amiss but stops nothing.
func (d *Diagnosis) Warn(check, message, fix string) { d.Add(finding.Warn(check, message, fix)) }

// Failed records err if there is one, and reports whether there was.
func (d *Diagnosis) Failed(check string, err error) bool {
	if err != nil {
		d.Add(finding.Fail(check, err))
	}
	return err != nil
}

// HasSaid reports whether a finding has that message already.
func (d *Diagnosis) HasSaid(message string) bool {
	return slices.ContainsFunc(d.Findings, func(f finding.Finding) bool { return f.Message == message })
}

// OpenToOthers reports whether other users can read a file. It is never true on Windows, where modes do not say who can read a file.
func OpenToOthers(path string) bool {
	info, err := os.Stat(path)
	return err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0
}

// ChmodFix is the fix for a file that is open to others.
func ChmodFix(path string) string {
	return "Run: chmod 600 '" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
