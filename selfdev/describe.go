package selfdev

import (
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/internal/excerpt"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

const (
	// With the agent's own words, all the parts must fit in the 65,536 characters that GitHub takes.
	maxEvidenceBytes = 4 << 10
	maxWarningBytes  = 6 << 10

	baseTestsFail    = "The base commit's own tests fail on this change"
	passOtherwise    = "They pass if this is the code under test:"
	protectedChanged = "Commits that were already on this branch change protected paths"
	scriptChanged    = "A script of the gate changed"
)

const ciName = `(?:ci|actions|azp|azurepipelines|travis(?:[ -]?ci)?|appveyor)`

// skipRequest is how a commit or a pull request tells CI not to run: [skip ci] and its variants, and Azure's and GitHub's own.
var skipRequest = lazyregexp.New(`(?im)\[ *((?:skip|no)[ _-]+` + ciName + `|` + ciName + `[ _-]+skip) *\]|\*\*\*(NO_CI)\*\*\*|^ *(skip-checks *: *true)`)

// withoutSkips keeps an agent's words from turning off the checks, on its branch or, once merged, on the base branch.
func withoutSkips(text string) string {
	return skipRequest.ReplaceAllString(text, "($1$2$3)")
}

// warnings lists what weakens a delivery's evidence, the most serious first.
func (d Delivery) warnings() (warnings []string) {
	if base := d.BaseTests; base != nil && !base.Passed {
		warning := fmt.Sprintf("%s (%s).", base.failure(), base.whyFailed())
		if len(base.MaybeUnderTest) > 0 {
			warning += fmt.Sprintf(" %s %s.", passOtherwise, named(base.MaybeUnderTest))
		}
		warnings = append(warnings, warning)
	}
	if len(d.GateScripts) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: %s.", scriptChanged, named(d.GateScripts)))
	}
	if len(d.protected) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: %s.", protectedChanged, named(d.protected)))
	}
	return warnings
}

func (d Delivery) afterWarnings(message string) string {
	return strings.TrimSpace(strings.Join(d.Warnings, " ") + " " + message)
}

// failure does not claim more than the run shows: to undo a fix of the code under test fails its tests too.
func (b BaseTests) failure() string {
	if len(b.MaybeUnderTest) == 0 {
		return baseTestsFail
	}
	return baseTestsFail + ", if what it changed is a part of them"
}

func named(paths []string) string { return plaintext.Line(lists.Some(paths, 5)) }

// describe writes a pull request's body. The warnings and the evidence come first, where nothing that the agent wrote can hide them or pass for them.
func (t *Task) describe(s Submission, d Delivery) string {
	var out strings.Builder
	base := d.BaseTests
	if base != nil && !base.Passed {
		meaning := "That is right only if the change is meant to alter what they test.\n\n"
		if len(base.MaybeUnderTest) > 0 {
			meaning = passOtherwise + "\n\n" + listed(base.MaybeUnderTest)
		}
		fmt.Fprintf(&out, "### %s\n\nThey ended with: %s. %s%s",
			base.failure(), base.whyFailed(), meaning, verbatim("$ "+base.Command+"\n"+base.Output, maxWarningBytes))
		out.WriteString("For that run these files were as the base commit has them:\n\n" + listed(base.Restored))
	}
	if len(d.GateScripts) > 0 {
		fmt.Fprintf(&out, "### %s\n\nThe test command runs or loads these, so they can decide whether it passes.\n\n%s", scriptChanged, listed(d.GateScripts))
	}
	where := "in the " + d.Tests.Sandbox + " sandbox"
	if d.Tests.Sandbox == string(sandbox.Off) {
		where = "**with no sandbox**"
	}
	fmt.Fprintf(&out, "### Test evidence\n\nThe tests passed on the tree of %s, in %.1f s, %s.\n\n%s",
		d.Commit, d.Tests.Seconds, where, verbatim("$ "+d.Tests.Command+"\n"+d.Tests.Output, maxEvidenceBytes))
	if base != nil && base.Passed {
		out.WriteString("The base commit's own tests pass on the new code too.\n\n")
	}

	var tests, guarded strings.Builder
	for _, file := range d.Files {
		line := file.Status + " " + plaintext.Line(file.Path) + "\n"
		if file.Test && file.Status != "added" {
			tests.WriteString(line)
		}
		if t.work.isProtected(file.Path) {
			guarded.WriteString(line)
		}
	}
	if tests.Len() > 0 {
		out.WriteString("**Existing tests were changed or deleted.** Check that they still test what they did.\n\n" + verbatim(tests.String(), maxWarningBytes))
	}
	if guarded.Len() > 0 {
		out.WriteString("**" + protectedChanged + ".**\n\n" + verbatim(guarded.String(), maxWarningBytes))
	}
	if number := issueOf(t.Name()); number > 0 {
		fmt.Fprintf(&out, "Closes #%d\n\n", number)
	}
	if s.Body != "" {
		out.WriteString("### What the agent says\n\n" + s.Body + "\n")
	}
	return withoutSkips(out.String()) // A squash can make all of it the commit's message.
}

func listed(paths []string) string {
	var lines strings.Builder
	for _, path := range paths {
		lines.WriteString(plaintext.Line(path) + "\n")
	}
	return verbatim(lines.String(), maxEvidenceBytes)
}

// verbatim is a Markdown code block that its text cannot end.
func verbatim(text string, limit int) string {
	text = excerpt.Of(strings.TrimRight(text, "\n"), limit)
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + "text\n" + text + "\n" + fence + "\n\n"
}
