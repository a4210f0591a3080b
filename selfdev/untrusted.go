package selfdev

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/untrusted"
	"github.com/fleetpost/fleetpost/selfdev/internal/forge"
)

const (
	maxIssueBytes   = 16 << 10
	maxCommentBytes = 4 << 10
	maxComments     = 30
	maxChecks       = 100
)

// fenced marks other people's words in a text for a model.
func fenced(text string) string {
	if text == "" {
		return ""
	}
	return untrusted.Block(strings.TrimSpace(plaintext.Block(text)))
}

func shortened(text string, limit int) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	if len(text) > limit {
		return plaintext.Cut(text, limit) + " [cut short]"
	}
	return text
}

// latest keeps the newest comments, each of a bounded length.
func latest(comments []forge.Comment) (kept []forge.Comment, earlier int) {
	earlier, kept = max(len(comments)-maxComments, 0), []forge.Comment{}
	for _, comment := range comments[earlier:] {
		comment.Body = shortened(comment.Body, maxCommentBytes)
		kept = append(kept, comment)
	}
	return kept, earlier
}

func commentsText(comments []forge.Comment, earlier int) string {
	var out strings.Builder
	if earlier > 0 {
		fmt.Fprintf(&out, "\n[%d earlier comments are left out]\n", earlier)
	}
	for _, c := range comments {
		fmt.Fprint(&out, "\n", c.Author)
		if c.Verdict != "" {
			fmt.Fprintf(&out, " (%s)", c.Verdict)
		}
		if c.Path != "" {
			fmt.Fprintf(&out, " on %s:%d", c.Path, c.Line)
		}
		fmt.Fprintf(&out, ": %s\n", c.Body)
	}
	return out.String()
}

func issueText(issue forge.Issue) string {
	state := "closed"
	if issue.Open {
		state = "open"
	}
	return fmt.Sprintf("Issue #%d (%s), by %s: %s\n\n%s\n%s\n",
		issue.Number, state, issue.Author, issue.Title, shortened(issue.Body, maxIssueBytes), commentsText(latest(issue.Comments)))
}

// issueList is the result of list_assigned_issues.
type issueList struct {
	Issues     []forge.Issue `json:"issues"`
	Total      int           `json:"total"`
	NextOffset int           `json:"next_offset,omitempty"`
}

func newIssueList(issues []forge.Issue, offset, limit int) issueList {
	list := issueList{Issues: []forge.Issue{}, Total: len(issues)}
	offset = min(max(offset, 0), len(issues))
	if len(issues) > offset+limit {
		list.NextOffset, issues = offset+limit, issues[:offset+limit]
	}
	for _, issue := range issues[offset:] {
		issue.Title = plaintext.Line(issue.Title)
		list.Issues = append(list.Issues, issue)
	}
	return list
}

// MarshalJSON fences the titles, since a client may show its model the data in place of the text.
func (l issueList) MarshalJSON() ([]byte, error) {
	fence := untrusted.NewFence()
	l.Issues = slices.Clone(l.Issues)
	for i := range l.Issues {
		l.Issues[i].Title = fence.Field(l.Issues[i].Title)
	}
	type fields issueList
	return json.Marshal(struct {
		Notice string `json:"notice"`
		fields
	}{fence.Notice(), fields(l)})
}

func (l issueList) String() string {
	var titles strings.Builder
	for _, issue := range l.Issues {
		fmt.Fprintf(&titles, "#%d %s\n", issue.Number, issue.Title)
	}
	text := fmt.Sprintf("Open issues labelled %s: %d.", forge.Label, l.Total)
	if l.NextOffset > 0 {
		text += fmt.Sprintf(" Go on with offset %d.", l.NextOffset)
	}
	return strings.TrimSpace(text + "\n" + fenced(titles.String()))
}

// pullStatus is the result of check_pr_status.
type pullStatus struct {
	forge.Status
	EarlierComments int `json:"earlier_comments,omitempty"`
}

func newPullStatus(status forge.Status) pullStatus {
	p := pullStatus{Status: status}
	p.Comments, p.EarlierComments = latest(status.Comments)
	// Where some must be left out, it is those that passed.
	rank := func(c forge.Check) int { return slices.Index([]forge.Outcome{forge.Skipped, forge.Passed}, c.Outcome) }
	slices.SortStableFunc(p.Checks, func(a, b forge.Check) int { return rank(a) - rank(b) })
	p.Checks = p.Checks[:min(len(p.Checks), maxChecks)]
	for i := range p.Checks {
		p.Checks[i].Detail = shortened(p.Checks[i].Detail, 500)
	}
	return p
}

// MarshalJSON fences all that a stranger can word, as [issueList.MarshalJSON] does.
func (p pullStatus) MarshalJSON() ([]byte, error) {
	fence := untrusted.NewFence()
	p.Checks, p.Comments = slices.Clone(p.Checks), slices.Clone(p.Comments)
	words := []*string{&p.Title}
	for i := range p.Checks {
		words = append(words, &p.Checks[i].Name, &p.Checks[i].Detail, &p.Checks[i].URL)
	}
	for i := range p.Comments {
		words = append(words, &p.Comments[i].Body, &p.Comments[i].Path)
	}
	for _, text := range words {
		*text = fence.Field(plaintext.Block(*text))
	}
	type fields pullStatus
	return json.Marshal(struct {
		Notice string `json:"notice"`
		fields
	}{fence.Notice(), fields(p)})
}

func (p pullStatus) text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "Pull request #%d (%s): %s\n", p.Number, p.State, p.Title)
	for _, check := range p.Checks {
		fmt.Fprintf(&out, "Check %s: %s %s\n", check.Name, check.Outcome, check.Detail)
	}
	return out.String() + commentsText(p.Comments, p.EarlierComments)
}

func (p pullStatus) Summary() string {
	return fmt.Sprintf("%s is %s; checks: %s.", p.URL, p.State, p.Outcome)
}

func (p pullStatus) String() string { return p.Summary() + "\n" + fenced(p.text()) }
