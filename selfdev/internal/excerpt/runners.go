package excerpt

import (
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// kind is what a line of output says.
type kind int

const (
	other kind = iota
	// pass is a runner's word that a test began, passed or was skipped, and verdict that one failed.
	pass
	verdict
	// hint is a verdict in a form that a test which passes can log too.
	hint
	// errorMessage may explain a failure, but a test that passes can log one too.
	errorMessage
)

// lineStart matches a line that begins with one of the patterns, after any indent.
func lineStart(patterns ...string) lazyregexp.Regexp {
	return lazyregexp.New(`^\s*(?:` + strings.Join(patterns, "|") + `)`)
}

var (
	passes = lineStart(
		`--- (PASS|SKIP)`, `=== (RUN|PAUSE|CONT)`, // go test
		`ok\s`, `not ok .*# (?i:TODO)`, // go test, TAP
		`PASS\b`, `[✓✔√]`, // Jest, Vitest, Mocha, Node
		`\S+::.* (PASSED|SKIPPED|XFAIL)\b`,     // pytest
		`test.* \.\.\. (ok|ignored|skipped)\b`, // cargo, unittest
		`\[ +(OK|RUN) +\]`,                     // GoogleTest
	)
	verdicts = lineStart(
		`--- FAIL`, `WARNING: DATA RACE`, `\{.*"Action":"fail"`, // go test
		`FAIL\s`, `FAIL: `, `FAILED \S+::`, `test.* \.\.\. FAIL`, `\[ +FAILED +\]`, // go test, Jest, unittest, pytest, cargo, GoogleTest
		`_+ .+ _+$`, `E {3}`, `ERROR \S+\.py\b`, `\S+::.* (ERROR|FAILED)\b`, // pytest
		`ERROR: \S+ \(`,                               // unittest
		`[✕✖✗✘×] `, `● (?:[^C]|C[^o]|Co[^n]|Con[^s])`, // Jest (but for its "● Console"), Vitest, Node
		`not ok\b`, `Bail out!`, // TAP
		`---- .+ stdout ----`, `thread '.*panicked at`, // cargo
		`(Failure|Error):$`,                                      // Minitest
		`Failed \S+ \[`, `.*(<<< (ERROR|FAILURE)!|\*\*\*Failed)`, // .NET, Maven, CTest
	)
	hints = lineStart(
		`(.*[\s\[])?FAIL(ED|URE)?\b`, `(?i:fail(ed|ure)?):`, `.*[:.] (?i:fail(ed)?)$`, // most runners
		`panic: `, `fatal error: `, // go test
		`\d+\) \S`, // Mocha, RSpec, PHPUnit
	)
	// label is what a runner of several tasks puts before each line: Turborepo, pnpm, Compose or concurrently.
	label         = lazyregexp.New(`^(\S+:\S+: |\S+ \S+: |\S+ +\| |\[[^\]]+\] )`)
	errorMessages = lineStart(
		`\S+\.\w+(:\d+)+: `, `\S+\(\d+,\d+\): error`, // compilers and linters
		`\[?(?i:error|fatal)\b`, `[\w.]*(Error|Exception)\b`, `Traceback \(`, `make.*\*\*\*`,
	)
)

func kindOf(text string) kind {
	if len(text) < len("ok 1") {
		return other
	}
	switch unlabelled := text[len(label.FindString(text)):]; {
	case passes.MatchString(text):
		return pass
	case verdicts.MatchString(text):
		return verdict
	case unlabelled != text && passes.MatchString(unlabelled):
		return pass
	case unlabelled != text && verdicts.MatchString(unlabelled):
		return verdict
	case hints.MatchString(text), unlabelled != text && hints.MatchString(unlabelled):
		return hint
	case errorMessages.MatchString(text):
		return errorMessage
	}
	return other
}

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
	g.open[g.running] = append(lines[max(len(lines)+1-linesBefore, 0):], l)
}
