package manifest_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// process and container give a manifest in which the keys begin on line 5.
func process(keys ...string) string { return service("process: {run: [./a]}", keys) }

func container(keys ...string) string { return service("container: {image: a}", keys) }

func service(runs string, keys []string) string {
	return "version: 1\nservices:\n  a:\n    " + runs + "\n    " + strings.Join(keys, "\n    ")
}

func protects(pattern string) string { return "version: 1\nprotected_paths:\n  - " + pattern }

const another = "\n  b:\n    process: {run: [./b]}\n    "

// mistakes are manifests with one problem each, and how it begins.
var mistakes = [][2]string{
	{"", "line 1: the file is empty"},
	{"# nothing\n", "line 1: the file is empty"},
	{"services: {}", "line 1: version is missing"},
	{"\nversion: one", `line 2: version "one" is not known`},
	{"version: 2\nnew_key: 1", "line 1: version 2 is newer"},
	{"version: 1\n---\nversion: 1", "line 2: a second YAML document"},
	{"version: 1\nversion: 1", `line 2: "version" is already given on line 1`},
	{"version: 1\nservice: {}", `line 2: the manifest has no key "service". The nearest is services`},
	{"version: 1\nservices: [a]", "line 2: services must be a mapping"},
	{"version:1", "line 1: the manifest must be a mapping"},
	{"version: 1\n\x1b[2J", "line 2: there is a control character"},

	{"version: 1: 2", "line 1: it is not valid YAML"},
	{process("path: a: b"), "line 5: it is not valid YAML"},
	{process("after: [a", "path: b"), "line 5: it is not valid YAML"},
	{process(`path: "a`, "data: [b]"), "line 5: it is not valid YAML"},
	{process("path: a") + "\n   listen: :80", "line 6: it is not valid YAML"},
	{process("path: a", "data: [b]", "- c"), "line 7: it is not valid YAML"},
	{process("env: {A: b,", "  C: d}", "path: a: b"), "line 7: it is not valid YAML"},
	{protects("*.tf"), "line 3: it is not valid YAML"},
	{protects("*tf"), "line 3: it is not valid YAML"},

	{"version: 1\nprotected_paths: deploy", "line 2: protected_paths must be a list"},
	{protects(`"!deploy/ok"`), `line 3: the pattern "!deploy/ok" makes an exception`},
	{protects("!deploy"), "line 3: protected_paths begins with '!'"},
	{protects("a[b"), `line 3: the pattern "a[b" cannot be read`},
	{protects("../x"), `line 3: the pattern "../x" leads outside`},
	{protects(`deploy\keys`), `line 3: the pattern "deploy\\keys" holds a backslash`},
	{protects(""), `line 3: the pattern "" is empty`},

	{"version: 1\nservices:\n  Web: {process: {run: [a]}}", `line 3: "Web" cannot be a service's name`},
	{"version: 1\nservices:\n  ../a: {process: {run: [a]}}", `line 3: "../a" cannot be a service's name`},
	{"version: 1\nservices:\n  a:", `line 3: service "a" does not say how it runs`},
	{process("container: {image: a}"), `line 3: service "a" has both`},
	{process("listn: :80"), `line 5: service "a" has no key "listn". The nearest is listen`},
	{service("process: {build: [make]}", nil), "line 4: process has nothing to run"},
	{service("process: {run: ./a --b}", nil), "line 4: run must be a list. No shell reads it"},
	{service("process: {run: []}", nil), "line 4: run must begin with a program"},
	{service("process: ./a", nil), "line 4: process must be a mapping"},
	{service("container: {image: --privileged}", nil), `line 4: "--privileged" cannot be an image's name`},
	{service("container: {image: a, dockerfile: b}", nil), "line 4: container has both"},
	{service("container: {dockerfile: ../b}", nil), `line 4: dockerfile "../b" leads outside`},
	{service("container: {port: 65536}", nil), `line 4: port cannot be "65536"`},
	{container("listen: :80"), "line 4: the service has listen, but its container has no port"},

	{process("path: /etc"), `line 5: path "/etc" leads outside`},
	{process("path: a/../b"), `line 5: path "a/../b" leads outside`},
	{process("path: C:/a"), `line 5: path "C:/a" leads outside`},
	{process("path: ~/a"), `line 5: path "~/a" leads outside`},
	{process("path: a/.GIT"), `line 5: path "a/.GIT" is in git's own folder`},
	{process("path: ./-a"), `line 5: path "./-a" could be read as an option`},
	{process(`path: "a\nb"`), `line 5: path "a\nb" holds a control character`},
	{process("path: [a]"), "line 5: path must be a single value"},
	{process("machines: []"), "line 5: machines is empty"},
	{process("machines: [a/b]"), `line 5: "a/b" cannot be a machine's name`},
	{process("protected: maybe"), `line 5: protected cannot be "maybe"`},
	{process("listen: 8080"), "line 5: listen must be a host and a port"},
	{process("listen: http://a:80"), "line 5: listen must be a host and a port"},
	{process("listen: 127.0.0.256:80"), "line 5: listen must be a host and a port"},
	{process("listen: :0"), "line 5: listen must be a host and a port"},
	{process("strategy: rolling"), `line 5: strategy cannot be "rolling"`},
	{process("standby: true"), "line 5: standby runs two releases at once"},
	{process("data: [/var/a]"), `line 5: data "/var/a" leads outside`},
	{process("data: [.]"), "line 5: data cannot be the whole folder"},
	{process("data: [a, a/b]"), `line 5: data directory "a/b" lies inside "a"`},
	{process("data: [b]", "renamed_data: {b: a}"), `line 6: renamed_data leads from "b" to "a", which is not in data`},
	{process("data: [a/b]", "renamed_data: {a: a/b}"), `line 6: renamed_data moves "a", which data still uses`},
	{process("data: [c]", "renamed_data: {a: c, b: c}"), `line 6: renamed_data gives the name "c" twice`},
	{process("dropped_data: [../a]"), `line 5: dropped_data "../a" leads outside`},
	{container(`data: ["/etc:/host"]`), `line 5: data "/etc:/host" holds a colon`},

	{process("shared_data: [a]"), "line 5: shared_data must be a mapping"},
	{process("shared_data: {../a: b}"), `line 5: shared_data "../a" leads outside`},
	{process("shared_data: {/a: b}"), `line 5: shared_data "/a" leads outside`},
	{process("shared_data:", "  a: ../b"), `line 6: the shared name of "a" cannot be "../b"`},
	{process("shared_data: {a: Media}"), `line 5: the shared name of "a" cannot be "Media"`},
	{process("shared_data: {a: }"), `line 5: the shared name of "a" cannot be ""`},
	{process("shared_data: {a: null}"), `line 5: the shared name of "a" cannot be "null"`},
	{process("shared_data: {a: [b]}"), `line 5: the shared name of "a" must be a single value`},
	{process("shared_data: {a: m, b: m}"), `line 5: shared_data gives the name "m" twice`},
	{process("shared_data: {a: m, a/b: n}"), `line 5: shared_data "a/b" overlaps "a"`},
	{container("data: [/a]", "shared_data: {a: m}"), `line 6: shared_data "a" overlaps "/a"`},
	{process("shared_data: {a: m}", "renamed_data: {a/b: a}"), `line 6: renamed_data moves "a/b", which data still uses`},
	{process("shared_data: {a: m}", "renamed_shared_data: {m: n}"), `line 6: renamed_shared_data leads from "m" to "n", which is not a name`},
	{process("shared_data: {a: m, b: n}", "renamed_shared_data: {m: n}"), `line 6: renamed_shared_data moves "m", which shared_data still uses`},
	{process("shared_data: {a: m}", "renamed_shared_data: {k: m, l: m}"), `line 6: renamed_shared_data gives the name "m" twice`},
	{process("dropped_shared_data: [a/b]"), `line 5: dropped_shared_data cannot be "a/b"`},

	{process("inputs: libs"), "line 5: inputs must be a list"},
	{process("inputs:", "  - libs", "  - ../libs"), `line 7: inputs "../libs" leads outside the repository. Write it from the repository's root`},
	{process("inputs: [/etc]"), `line 5: inputs "/etc" leads outside the repository`},
	{process("inputs: [~/libs]"), `line 5: inputs "~/libs" leads outside`},
	{process("inputs: [.git]"), `line 5: inputs ".git" is in git's own folder`},
	{process(`inputs: [""]`), `line 5: inputs "" is empty`},
	{container("inputs: [libs]"), "line 5: inputs are for a build"},

	{process("migrate: ./manage migrate"), "line 5: migrate must be a list. No shell reads it"},
	{process("migrate: []"), "line 5: migrate must begin with a program"},
	{process("migrate: {run: [a]}"), "line 5: migrate must be a list"},
	{process("migrate: [a]", "migrate_timeout: 0s"), `line 6: migrate_timeout cannot be "0s"`},
	{process("migrate: [a]", "migrate_timeout: 10"), `line 6: migrate_timeout cannot be "10"`},
	{process("migrate_timeout: 1m"), "line 5: there is no migrate"},

	{process("env: [A=b]"), "line 5: env must be a mapping"},
	{process("env: {A-B: c}"), "line 5: env holds something other than a variable's name"},
	{process("secrets: [KEY=hunter2]"), `line 5: secrets holds something other than a variable's name, at "KEY".`},
	{process("secrets: [KEY]", "env: {KEY: a}"), `line 6: "KEY" is in both`},
	{process("listen: :80", "env: {PORT: 80}"), "line 6: PORT is chosen anew"},
	{process("listen: :80", "secrets: [PORT]"), "line 6: PORT is chosen anew"},
	{process("env: {KEY: ghp_" + strings.Repeat("a1B2", 9) + "}"), `line 5: the value of "KEY" holds`},

	{process("health: {path: /up}"), "line 5: health checks a port, and the service has none"},
	{process("listen: :80", "health: {path: up}"), `line 6: the health path cannot be "up"`},
	{process("listen: :80", "health: {path: /up, tcp: true}"), "line 6: health has more than one check"},
	{process("health: {interval: 10}"), `line 5: interval cannot be "10"`},
	{process("health: {probation: -1s}"), `line 5: probation cannot be "-1s"`},
	{process("health: {probation: 1M}"), `line 5: probation cannot be "1M"`},
	{process("health: {probation: 31d}"), `line 5: probation cannot be "31d"`},
	{process("listen: :80", "health: {path: /up, host: 'https://a.example/'}"), `line 6: the health host cannot be "https://a.example/"`},
	{process("listen: :80", "health: {host: a.example}"), "line 6: health has a host, which only a check by path sends"},
	{process("health: {passes: 0}"), `line 5: passes cannot be "0"`},
	{process("health:", "  start_within: 20s"), "line 6: start_within leaves no time for 3 passes"},

	{process("overrides: {m: {path: a}}"), `line 5: an override has no key "path"`},
	{process("overrides: {m: {listen: ':80'}}"), "line 5: there is no listen to override"},
	{process("overrides:", "  m: {}", "  M: {}"), `line 7: machine "M" has two overrides`},

	{process("after: [c]"), `line 5: after names "c", which is not a service`},
	{process("after: [a]"), "line 5: after goes in a circle: a after a"},
	{process("after: [b]") + another + "after: [a]", "line 8: after goes in a circle: a after b after a"},
	{process("listen: :80") + another + "listen: localhost:80", `line 8: "a" and "b" both listen on port 80.`},
	{process("listen: :80") + another + "listen: :81\n    overrides: {m: {listen: ':80'}}", `line 9: "a" and "b" both listen on port 80 on m.`},
}

func TestEachProblemHasItsLine(t *testing.T) {
	for _, mistake := range mistakes {
		_, err := manifest.Parse([]byte(mistake[0]))
		if found := manifest.Problems(err); len(found) != 1 || !strings.HasPrefix(found[0].String(), mistake[1]) {
			t.Errorf("%q\nwant %s\ngot  %v", mistake[0], mistake[1], found)
		}
	}
}

func TestAllProblemsAtOnce(t *testing.T) {
	_, err := manifest.Parse([]byte(process("after: [c]", "health: {passes: x}", "path: /a", "colour: red") + "\nprotected_paths: [..]"))
	var lines []int
	for _, problem := range manifest.Problems(err) {
		lines = append(lines, problem.Line)
	}
	testkit.DeepEqual(t, lines, []int{5, 6, 7, 8, 9})
	testkit.DeepEqual(t, fault.From(err).Code, fault.BadInput)
}

func TestOnePortOnDifferentMachinesOrAddresses(t *testing.T) {
	parse(t, process("listen: :80", "machines: [m]")+another+"listen: :80\n    machines: [n]")
	parse(t, process("listen: 127.0.0.1:80")+another+"listen: 127.0.0.2:80")
}

func TestLimits(t *testing.T) {
	var services, laughs strings.Builder
	for i := range 201 {
		fmt.Fprintf(&services, "  s%d: {process: {run: [a]}}\n", i)
		fmt.Fprintf(&laughs, "  s%d: &s%[1]d {<<: [*s%d, *s%[2]d]}\n", i+1, i)
	}
	for text, want := range map[string]string{
		services.String():                   "line 203: there are more than 200 services",
		"  s0: &s0 {}\n" + laughs.String():  "its aliases expand too far",
		"  a: &a {<<: *a}":                  "its aliases expand too far",
		"  " + strings.Repeat("[", 100_000): "it is not valid YAML",
	} {
		if _, err := manifest.Parse([]byte("version: 1\nservices:\n" + text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %.300v", want, err)
		}
	}
}

// FuzzParse holds that a manifest is either refused in words that are safe to show, or safe to act on.
func FuzzParse(f *testing.F) {
	f.Add(everyKey(f))
	for _, mistake := range mistakes {
		f.Add(mistake[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := manifest.Parse([]byte(text))
		if err != nil {
			testkit.DeepEqual(t, len(manifest.Problems(err)) > 0, true)
			testkit.DeepEqual(t, plaintext.Block(err.Error()), err.Error())
			for _, p := range manifest.Problems(err) {
				testkit.DeepEqual(t, p.Fix != "" && p.Line <= len(text)+1, true)
			}
			return
		}
		earlier := map[string]bool{}
		for _, s := range m.Services {
			safe := manifest.CheckName(s.Name) == nil && !earlier[s.Name] && (s.Process == nil) != (s.Container == nil) &&
				(s.Path == "" || fs.ValidPath(s.Path)) && (s.Process == nil || len(s.Process.Run) > 0) && s.Health.Interval > 0
			for _, name := range s.After {
				safe = safe && earlier[name]
			}
			for _, dir := range s.Data {
				safe = safe && fs.ValidPath(strings.TrimPrefix(dir, "/"))
			}
			for dir, name := range s.SharedData {
				safe = safe && fs.ValidPath(strings.TrimPrefix(dir, "/")) && manifest.CheckName(name) == nil
			}
			for _, input := range s.Inputs {
				safe = safe && fs.ValidPath(input)
			}
			earlier[s.Name] = true
			if !safe {
				t.Errorf("accepted %+v", s)
			}
		}
	})
}
