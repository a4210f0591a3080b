package forge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/forgetest"
)

// severalPages is more than two pages on both servers.
const severalPages = 7

// owner does what people and CI do on a forge.
type owner interface {
	OpenIssue(title, body string, labels ...string) int
	Label(number int, name string)
	Comment(number int, body string)
	Close(number int)
	SetStatus(commit, name, state string)
	RequestChanges(number int, body, path string, line int, remark string)
}

// server holds forgetest.Repository, with a fully protected main that has a CODEOWNERS file.
type server struct {
	owner
	url, ownerToken, botToken string
	// push adds a commit that changes notes.txt to a branch, and returns once its pull request shows it.
	push func(branch string) (commit string)
}

func (s server) open(t *testing.T, token string) *Forge {
	t.Helper()
	f, err := Open(t.Context(), Place{s.url, forgetest.Repository}, token)
	testkit.Must(t, err)
	return f
}

// suite is what every kind of forge must pass. Its parts share the server, in this order.
func suite(t *testing.T, s server) {
	for _, part := range []struct {
		name string
		run  func(*testing.T, server)
	}{{"issues", testIssues}, {"one issue", testIssue}, {"propose", testPropose}, {"status", testStatus}, {"doctor", testDoctor}, {"access", testAccess}} {
		t.Run(part.name, func(t *testing.T) { part.run(t, s) })
	}
}

func testIssues(t *testing.T, s server) {
	f := s.open(t, s.botToken)
	s.OpenIssue("before the label exists", "", "bug")
	issues, err := f.Issues(t.Context())
	testkit.Must(t, err)
	testkit.DeepEqual(t, issues, []Issue{})

	var want []int
	for range severalPages {
		want = append(want, s.OpenIssue("wanted", "", "bug", Label))
	}
	s.Close(s.OpenIssue("closed", "", Label))
	pull := propose(t, s, f, "selfdev/labelled")
	s.Label(pull.Number, Label)

	issues, err = f.Issues(t.Context())
	testkit.Must(t, err)
	testkit.DeepEqual(t, each(issues, func(i Issue) int { return i.Number }), want)
	_, err = f.Issue(t.Context(), pull.Number)
	fails(t, err, fault.BadInput, "is a pull request")
}

func testIssue(t *testing.T, s server) {
	f := s.open(t, s.botToken)
	number := s.OpenIssue("Größe <b>", "line one\nline two", Label)
	var want []string
	for i := range severalPages {
		s.Comment(number, fmt.Sprint("comment ", i))
		want = append(want, fmt.Sprint("owner: comment ", i))
	}
	issue, err := f.Issue(t.Context(), number)
	testkit.Must(t, err)
	testkit.DeepEqual(t, each(issue.Comments, func(c Comment) string { return c.Author + ": " + c.Body }), want)
	testkit.DeepEqual(t, time.Since(issue.Comments[0].Time).Abs() < time.Hour, true)
	issue.Comments = nil
	testkit.DeepEqual(t, issue, Issue{
		Number: number, Title: "Größe <b>", Body: "line one\nline two", Author: "owner", Open: true, Labels: []string{Label},
		URL: fmt.Sprintf("%s/owner/project/issues/%d", s.url, number),
	})
	_, err = f.Issue(t.Context(), 9999)
	fails(t, err, fault.NotFound, "owner/project")
}

func propose(t *testing.T, s server, f *Forge, branch string) PullRequest {
	t.Helper()
	commit := s.push(branch)
	pull, created, err := f.Propose(t.Context(), Proposal{Branch: branch, Base: "main", Title: "First\ntry", Body: "evidence"})
	testkit.Must(t, err)
	testkit.DeepEqual(t, created, true)
	testkit.DeepEqual(t, pull, PullRequest{Number: pull.Number, URL: pull.URL, Title: "First try", Body: "evidence", State: StateOpen, Commit: commit})
	testkit.DeepEqual(t, strings.HasPrefix(pull.URL, s.url+"/owner/project/pull"), true)
	return pull
}

func testPropose(t *testing.T, s server) {
	const branch = "selfdev/issue-1"
	f := s.open(t, s.botToken)
	first := propose(t, s, f, branch)
	for i := range 3 { // enough to push it off the first page
		propose(t, s, f, fmt.Sprint(branch, i))
	}

	commit := s.push(branch)
	followUp := Proposal{Branch: branch, Base: "main", Title: strings.Repeat("é", 300), Body: strings.Repeat("long\n", 20000)}
	updated, created, err := f.Propose(t.Context(), followUp)
	testkit.Must(t, err)
	testkit.DeepEqual(t, []any{created, updated.Number, updated.Commit}, []any{false, first.Number, commit})
	testkit.DeepEqual(t, strings.HasSuffix(updated.Title, "é…") && strings.HasSuffix(updated.Body, cutNotice), true)

	late := &Forge{place: f.place, api: &lateListing{dialect: f.api}}
	updated, created, err = late.Propose(t.Context(), Proposal{Branch: branch, Base: "main", Title: "Second"})
	testkit.Must(t, err)
	testkit.DeepEqual(t, []any{created, updated.Number, updated.Title, updated.Body}, []any{false, first.Number, "Second", ""})

	s.Close(first.Number)
	closed, err := f.PullRequest(t.Context(), branch)
	testkit.Must(t, err)
	testkit.DeepEqual(t, []any{closed.Number, closed.State}, []any{first.Number, StateClosed})
	second := propose(t, s, f, branch)
	latest, err := f.PullRequest(t.Context(), branch)
	testkit.Must(t, err)
	testkit.DeepEqual(t, latest.Number, second.Number)

	_, _, err = f.Propose(t.Context(), Proposal{Branch: "selfdev/not-pushed", Base: "main", Title: "x"})
	if !fault.Is(err, fault.BadInput) && !fault.Is(err, fault.NotFound) {
		t.Fatalf("a branch that was not pushed gave %v", err)
	}
	_, _, err = f.Propose(t.Context(), Proposal{Branch: branch, Base: "main", Title: " \n"})
	fails(t, err, fault.BadInput, "needs a title")
}

func testStatus(t *testing.T, s server) {
	const branch = "selfdev/status"
	f := s.open(t, s.botToken)
	_, err := f.Status(t.Context(), branch)
	fails(t, err, fault.NotFound, "no pull request from "+branch)
	status := func() Status {
		t.Helper()
		status, err := f.Status(t.Context(), branch)
		testkit.Must(t, err)
		return status
	}

	pull := propose(t, s, f, branch)
	testkit.DeepEqual(t, status(), Status{pull, None, []Check{}, []Comment{}})
	for i := range severalPages {
		s.SetStatus(pull.Commit, fmt.Sprint("check ", i), "success")
	}
	for _, step := range []struct {
		state string
		want  Outcome
	}{{"pending", Pending}, {"failure", Failed}, {"success", Passed}, {"error", Failed}} {
		s.SetStatus(pull.Commit, "ci", step.state)
		got := status()
		testkit.DeepEqual(t, []any{got.Outcome, len(got.Checks)}, []any{step.want, severalPages + 1})
		testkit.DeepEqual(t, slices.Contains(got.Checks, Check{Name: "ci", Outcome: step.want, Detail: "ci: " + step.state}), true)
	}

	s.Comment(pull.Number, "a comment")
	s.RequestChanges(pull.Number, "a review", "notes.txt", 1, "a remark")
	s.push(branch)
	got := status()
	testkit.DeepEqual(t, got.Outcome, None)
	said := each(got.Comments, func(c Comment) string {
		return fmt.Sprintf("%s|%s|%s|%s:%d", c.Body, c.Author, c.Verdict, c.Path, c.Line)
	})
	slices.Sort(said)
	testkit.DeepEqual(t, said, []string{"a comment|owner||:0", "a remark|owner||notes.txt:1", "a review|owner|changes_requested|:0"})
}

// diagnose gives the answers in the order of the findings, as y, n or ?.
func diagnose(t *testing.T, f *Forge, branch string) string {
	t.Helper()
	findings, err := f.Diagnose(t.Context(), branch)
	testkit.Must(t, err)
	testkit.DeepEqual(t, each(findings, func(f Finding) string { return f.Check }),
		[]string{"branch protection", "required check", "required review", "code-owner review", "administrators", "bot identity", "CI secrets"})
	return strings.Join(each(findings, func(f Finding) string {
		testkit.DeepEqual(t, f.Fix == "", f.Holds == Yes)
		return map[Answer]string{Yes: "y", No: "n", Unknown: "?"}[f.Holds]
	}), "")
}

func testDoctor(t *testing.T, s server) {
	testkit.DeepEqual(t, diagnose(t, s.open(t, s.ownerToken), ""), "yyyyyn?")
	bot := s.open(t, s.botToken)
	if got := diagnose(t, bot, "main"); strings.Contains(got, "n") || got[1] != 'y' || got[5] != 'y' {
		t.Fatalf("what a bot cannot see is not missing: %s", got)
	}
	s.push("release/open")
	testkit.DeepEqual(t, diagnose(t, bot, "release/open"), "nnnnny?")
	_, err := bot.Diagnose(t.Context(), "absent")
	fails(t, err, fault.NotFound, "absent")
}

func testAccess(t *testing.T, s server) {
	issues := func(repository, token string) error {
		f, err := Open(t.Context(), Place{s.url, repository}, token)
		if err == nil {
			_, err = f.Issues(t.Context())
		}
		return err
	}
	const wrong = "0123456789012345678901234567890123456789"
	err := issues(forgetest.Repository, wrong)
	fails(t, err, fault.Refused, "SELF_DEV_GITHUB_TOKEN")
	testkit.DeepEqual(t, strings.Contains(err.Error(), wrong), false)
	fails(t, issues(forgetest.Repository, ""), fault.NotFound, "SELF_DEV_GITHUB_TOKEN")
	fails(t, issues("owner/other", s.botToken), fault.NotFound, "owner/other")
}

func each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func fails(t *testing.T, err error, code fault.Code, words string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %s", code)
	}
	if got := fault.From(err); got.Code != code || got.Hint == "" || !strings.Contains(got.Message+" "+got.Hint, words) {
		t.Fatalf("got %s %q (%s), want %s with %q", got.Code, got.Message, got.Hint, code, words)
	}
}

// lateListing misses a pull request once, as when it is opened between the listing and our own attempt.
type lateListing struct {
	dialect
	looked bool
}

func (l *lateListing) pull(ctx context.Context, branch string, open bool) (*PullRequest, error) {
	if !l.looked {
		l.looked = true
		return nil, nil
	}
	return l.dialect.pull(ctx, branch, open)
}
