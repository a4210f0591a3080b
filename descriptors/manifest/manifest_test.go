package manifest_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func everyKey(t testing.TB) string { return testkit.ReadFile(t, "testdata/every-key.yaml") }

func parse(t *testing.T, text string) *manifest.Manifest {
	t.Helper()
	m, err := manifest.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func defaultHealth(tcp bool, command ...string) manifest.Health {
	return manifest.Health{TCP: tcp, Command: command, Interval: 10 * time.Second, Timeout: 5 * time.Second, Passes: 3, StartWithin: time.Minute, Probation: 30 * time.Minute}
}

func TestEveryKey(t *testing.T) {
	m, none := parse(t, everyKey(t)), map[string]string{}
	testkit.DeepEqual(t, m.ProtectedPaths, []string{"deploy/**", "/LICENSE", "*.tf"})
	testkit.DeepEqual(t, m.For("edge"), []manifest.Service{{
		Name: "db", Line: 30, Protected: true, Listen: "127.0.0.1:5432", Container: &manifest.Container{Image: "postgres:17", Port: 5432},
		Strategy: manifest.Replace, Data: []string{"/var/lib/postgresql/data"}, Env: none, Health: defaultHealth(true),
		RenamedData: map[string]string{"/pgdata": "/var/lib/postgresql/data"}, DroppedData: []string{"/dumps"},
	}, {
		Name: "web", Line: 5, Path: "services/web", Listen: "127.0.0.1:8081",
		Process:  &manifest.Process{Build: []string{"go", "build", "-o", "web", "."}, Run: []string{"./web"}},
		Strategy: manifest.BlueGreen, Standby: true, After: []string{"db"}, Data: []string{"uploads"}, Secrets: []string{"API_KEY"},
		Env:    map[string]string{"GREETING": "grüß dich", "VERSION": "1.10", "ZIP": "007", "EMPTY": ""},
		Health: manifest.Health{Path: "/health", Host: "app.example.com", Interval: 2 * time.Second, Timeout: time.Second, Passes: 2, StartWithin: 90 * time.Second},
	}, {
		Name: "worker", Line: 19, Path: ".", Container: &manifest.Container{Dockerfile: "build/Dockerfile"},
		Strategy: manifest.Replace, After: []string{"db", "web"}, Env: none, Health: defaultHealth(false, "/worker", "--check"),
		Inputs: []string{"libs/shared", "go.mod"}, Migrate: []string{"/worker", "migrate"}, MigrateTimeout: 2 * time.Hour,
		SharedData: map[string]string{"/in": "media"}, RenamedSharedData: map[string]string{"files": "media"}, DroppedSharedData: []string{"spool"},
	}})
}

func TestForAppliesOverridesAndLeavesTheManifestAlone(t *testing.T) {
	m := parse(t, everyKey(t))
	staging := m.For("STAGING")
	testkit.DeepEqual(t, len(staging), 2)
	testkit.DeepEqual(t, []string{staging[0].Listen, staging[0].Env["GREETING"], staging[0].Env["ZIP"]}, []string{"127.0.0.1:9081", "test", "007"})
	testkit.DeepEqual(t, staging[1].After, []string{"web"})
	testkit.DeepEqual(t, len(m.For("laptop")), 1)
	testkit.DeepEqual(t, m, parse(t, everyKey(t)))
}

func TestDefaultsOfAServiceThatListens(t *testing.T) {
	s := parse(t, "version: 1\nservices: {a: {listen: ':80', container: {port: 8080}}}").Services[0]
	testkit.DeepEqual(t, []any{s.Path, s.Container.Dockerfile, s.Strategy, s.Standby, s.Health}, []any{".", "Dockerfile", manifest.BlueGreen, false, defaultHealth(true)})
}

func TestAMigrationHasATimeLimitByDefault(t *testing.T) {
	testkit.DeepEqual(t, parse(t, process("migrate: [./manage, migrate]")).Services[0].MigrateTimeout, 30*time.Minute)
}

func TestTimesAreWrittenAsInSettings(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1d": 24 * time.Hour, "2 weeks": 14 * 24 * time.Hour, "1d12h": 36 * time.Hour, "90 min": 90 * time.Minute, "0": 0, "1.125s": 1125 * time.Millisecond,
	} {
		testkit.DeepEqual(t, parse(t, "version: 1\nservices: {a: {container: {}, health: {probation: "+text+"}}}").Services[0].Health.Probation, want)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	m := parse(t, `version: 1
services:
  a: &base {process: {run: [./x]}, env: &env {A: "1", B: "2"}}
  b: {env: {B: "3", <<: *env}, <<: [*base]}`)
	testkit.DeepEqual(t, m.Services[1].Env, map[string]string{"A": "1", "B": "3"})
	testkit.DeepEqual(t, m.Services[1].Process.Run, []string{"./x"})
}

func TestAsPeopleSaveIt(t *testing.T) {
	clean := everyKey(t)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(crlf)
		return text
	}
	for name, text := range map[string]string{
		"CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\ufeff" + crlf,
		"UTF-16LE": utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": utf16(unicode.BigEndian, unicode.UseBOM),
		"no last newline": strings.TrimSpace(clean), "trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n"),
		"document markers": "--- " + clean + "---\n", "indented": " " + strings.ReplaceAll(clean, "\n", "\n "),
	} {
		t.Run(name, func(t *testing.T) { testkit.DeepEqual(t, parse(t, text), parse(t, clean)) })
	}
	for cause, text := range map[string]string{
		"line 1: there is a control character. Save the file as plain text in UTF-8": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"line 14: the value of \"GREETING\" holds a character that cannot be read":   strings.ReplaceAll(clean, "üß", "\xfc\xdf"),
		"line 5: it is indented with a tab":                                          strings.ReplaceAll(clean, "  ", "\t"),
		"line 5: it is indented with a tab or a no-break space":                      strings.ReplaceAll(clean, "  ", "\u00a0\u00a0"),
		"line 6: it is indented with a tab or a no-break space":                      strings.Replace(clean, "    path", "    \u00a0path", 1),
		"line 3: protected_paths is in curly quotes":                                 strings.Replace(clean, `"deploy/**"`, "“deploy/**”", 1),
		"line 1: there is a Markdown fence":                                          "```yaml\n" + clean + "```\n",
		"line 2: there is a no-break space":                                          strings.Replace(clean, "version: ", "version:\u00a0", 1),
		"line 2: there is a merge conflict":                                          strings.Replace(clean, "version: 1\n", "<<<<<<< HEAD\nversion: 1\n=======\n>>>>>>> other\n", 1),
	} {
		if _, err := manifest.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %.300v", cause, err)
		}
	}
}

func TestFromDiskAndFromACommit(t *testing.T) {
	repo := gittest.New(t)
	path := filepath.Join(repo.Path, manifest.FileName)
	for _, c := range []struct {
		text string
		code fault.Code
	}{{"", fault.NotFound}, {everyKey(t), ""}, {"version: 2", fault.NewerFormat}, {strings.Repeat("#", manifest.MaxBytes+1), fault.TooLarge}} {
		if c.text != "" {
			repo.Write(map[string]string{manifest.FileName: c.text})
		}
		committed, commitErr := manifest.AtCommit(t.Context(), repo.Repo, repo.Commit("Change", nil), manifest.FileName)
		saved, diskErr := manifest.ReadFile(path)
		testkit.DeepEqual(t, committed, saved)
		testkit.DeepEqual(t, saved != nil, c.code == "")
		testkit.DeepEqual(t, []bool{fault.Is(commitErr, c.code), fault.Is(diskErr, c.code)}, []bool{c.code != "", c.code != ""})
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	manual := testkit.ReadFile(t, "../../docs/manifest.md") + testkit.ReadFile(t, "../../docs/deploying.md")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	testkit.DeepEqual(t, len(examples) > 0, true)
	for _, example := range examples {
		parse(t, example[1])
	}
}
