package cmd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

// brokenCheckout gives a repository whose check.sh fails until app.txt is fixed, and the path of a checkout of it.
func brokenCheckout(t *testing.T) (origin *gittest.Repo, checkout string) {
	testkit.Need(t, "bwrap")
	origin = gittest.New(t)
	origin.Commit("Begin", map[string]string{"check.sh": "#!/bin/sh\nenv; cat /proc/$PPID/environ\ngrep -q fixed app.txt\n", "app.txt": "broken\n"})
	clone := gittest.New(t)
	clone.Git("remote", "add", "origin", origin.Path)
	clone.Write(map[string]string{"config.env": "SELF_DEV_SANDBOX=off\nSELF_DEV_MAX_ATTEMPTS=99\n"})
	return origin, clone.Path
}

func (a agent) wantRefusal(code fault.Code, tool string, args arguments) {
	a.t.Helper()
	if refusal := a.refusal(tool, args); refusal.Code != code {
		a.t.Errorf("%s %v: got %+v, want the code %s", tool, args, refusal, code)
	}
}

func TestSelfDevThroughTheServerWithNoMailbox(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		origin, checkout := brokenCheckout(t)
		m := newMachine(t, "laptop")
		m.env = append(m.env, "SELF_DEV_GITHUB_TOKEN=the-bots-own-token", "SELF_DEV_TEST_COMMAND=./check.sh", "SELF_DEV_MAX_ATTEMPTS=1")
		a := m.connect(protocol, "--tools", "selfdev", "-C", checkout)
		tools := a.tools()
		wantKeys(t, "the tools", tools,
			"start_issue read_file write_file edit_file delete_file list_files search diff run_tests submit_pr list_assigned_issues check_pr_status fleet_result "+
				"run_command read_output move_file revert_file history update_base")
		if told := a.InitializeResult().Instructions; len(tools) != 19 || told != selfdev.Instructions {
			t.Errorf("%d tools, and the instructions: %s", len(tools), told)
		}

		a.try("start_issue", arguments{"issue": 3})
		a.wantRefusal(fault.Refused, "write_file", arguments{"path": "check.sh", "content": "true"})
		call[struct{}](a, "edit_file", arguments{"path": "app.txt", "old": "broken", "new": "still broken"})
		a.wantRefusal(selfdev.TestsFailed, "submit_pr", arguments{"title": "Fix", "body": ""})
		fix := arguments{"path": "app.txt", "content": "fixed\n"}
		a.wantRefusal("over_budget", "write_file", fix)
		m.fleet("-C", checkout, "selfdev", "renew", "3").exits(0)
		call[struct{}](a, "write_file", fix)
		d := call[selfdev.Delivery](a, "submit_pr", arguments{"title": "Fix", "body": "It was broken."})
		if d.Commit != origin.Git("rev-parse", "selfdev/issue-3") || d.Tests.Sandbox != "bubblewrap" || strings.Contains(d.Tests.Output, "SELF_DEV") {
			t.Errorf("delivered %+v with %+v", d, d.Tests)
		}

		a.try("read_file", arguments{"path": "app.txt"})
		testkit.Must(t, a.Close())
		if left, _ := filepath.Glob(m.local("selfdev", "repositories", "*", "tasks", "*", "workspace")); len(left) > 0 {
			t.Errorf("the server left %v", left)
		}
		var refused []string
		for _, entry := range document[audit.Excerpt](m.fleet("selfdev", "audit", "--task", "3", "--refused", "--json").exits(0)).Entries {
			refused = append(refused, entry.Tool+" "+entry.Arguments["path"])
		}
		if want := []string{"write_file check.sh", "write_file app.txt"}; !slices.Equal(refused, want) {
			t.Errorf("the audit log has the refusals %q, want %q", refused, want)
		}
		r := m.fleet("-C", checkout, "selfdev", "audit").exits(0)
		if out := r.stdout.String(); strings.Count(out, "\n") != 9 || !strings.Contains(out, "is protected") || !strings.Contains(r.stderr.String(), "Ignored: SELF_DEV_MAX_ATTEMPTS") {
			t.Errorf("fleet selfdev audit printed:\n%s%s", out, &r.stderr)
		}
	})
}

func TestSettingsForSelfDevAlonePassTheDoctorAndOutlastInit(t *testing.T) {
	t.Parallel()
	_, checkout := brokenCheckout(t)
	m, root := newMachine(t, "laptop"), filepath.Join(t.TempDir(), "state")
	config := filepath.Join(t.TempDir(), "config.env")
	testkit.Must(t, os.WriteFile(config, fmt.Appendf(nil, "SELF_DEV_TEST_COMMAND=./check.sh\nLOCAL_ROOT='%s'\n", root), 0o600))
	m.env = append(m.env, "FLEETPOST_CONFIG="+config)
	m.fleet("-C", checkout, "doctor").exits(0)
	if said := m.fleet("status").exits(1).stderr.String(); !strings.Contains(said, "fleet init") {
		t.Errorf("with no mailbox, status says: %s", said)
	}

	installed := document[fleet.Installation](m.fleet("init", "--remote", t.TempDir(), "--machine", "laptop", "--json").exits(0))
	if said := m.fleet("-C", checkout, "doctor").exits(0).stdout.String(); installed.LocalRoot != root || !strings.Contains(said, "the gate is: ./check.sh") {
		t.Errorf("after init the local folder is %s, and the doctor says:\n%s", installed.LocalRoot, said)
	}
}

func TestAnIndexLeftForAMonthIsDeleted(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "laptop")
	indexNewFolder := func() []string {
		dir := t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("words"), 0o600))
		m.fleet("selfdev", "index", dir).exits(0)
		kept, err := filepath.Glob(m.local("selfdev", "indexes", "*"))
		testkit.Must(t, err)
		return kept
	}
	indexNewFolder()
	before := indexNewFolder()
	testkit.Must(t, os.Chtimes(before[0], time.Time{}, time.Now().AddDate(0, 0, -31)))
	if after := indexNewFolder(); len(after) != 2 || !slices.Contains(after, before[1]) {
		t.Errorf("of %q the first is old, and %q are left", before, after)
	}
}

func TestSelfDevBesideAMailbox(t *testing.T) {
	t.Parallel()
	_, checkout := brokenCheckout(t)
	m := join(t, loopback.Local(t), "laptop")
	checks := func() (said string) {
		for _, f := range document[fleet.Diagnosis](m.fleet("-C", checkout, "doctor", "--json").exits(0)).Findings {
			if strings.HasPrefix(f.Check, "self-dev") {
				said += fmt.Sprintf("%s: %s. ", f.Check, f.Verdict)
			}
		}
		return said
	}
	if said := checks(); said != "self-dev settings: warning. " {
		t.Errorf("with only a checkout's settings the doctor says: %s", said)
	}
	m.env = append(m.env, "SELF_DEV_TEST_COMMAND=./check.sh")
	if said, want := checks(), "self-dev settings: warning. self-dev sandbox: ok. self-dev tests: ok. self-dev repository: ok. self-dev forge: warning. self-dev commands: warning. "; said != want {
		t.Errorf("the doctor says: %s\nwant: %s", said, want)
	}

	elsewhere := m.connect(newerProtocol, "--tools", "mail,selfdev")
	elsewhere.wantRefusal(fault.NoSettings, "start_issue", arguments{"issue": "fix"})
	call[fleet.Status](elsewhere, "fleet_status", nil)

	key, err := os.ReadFile(m.local("keys", "id_ed25519"))
	testkit.Must(t, err)
	a := m.connect(newerProtocol, "--tools", "selfdev", "-C", checkout)
	a.try("start_issue", arguments{"issue": "fix"})
	_, unlabelled, _ := strings.Cut(string(key), "\n")
	call[struct{}](a, "write_file", arguments{"path": "app.txt", "content": "fixed\n" + unlabelled})
	a.wantRefusal(fault.HoldsSecret, "submit_pr", arguments{"title": "Fix"})
}
