package letter

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// AnswerSection is the title under which a request says where its answer goes.
const AnswerSection = "Where to put the answer"

// RequestBody lays a request out as shell Fleetpost does, so that its users can read ours.
func RequestBody(h Header, want, done, answerTo string) string {
	return heading(h) + section("What I want", want) + section(`What "done" means`, done) +
		section(AnswerSection, answerTo)
}

// AnswerBody lays out the answer to the letter with the given file name.
func AnswerBody(h Header, answered, text string) string {
	return heading(h) + fmt.Sprintf("**Answers:** %s\n", plaintext.Line(answered)) + section("Answer", text) +
		"\nThis is an answer. It needs no reply: read it, then mark it handled.\n"
}

func heading(h Header) string {
	return fmt.Sprintf("# %s\n\n**From:** %s\n**Date:** %s\n**Valid until:** %s\n",
		h.Topic, h.From, h.Created.UTC().Format(time.DateOnly), h.Expires.UTC().Format(time.RFC3339))
}

func section(title, text string) string {
	return fmt.Sprintf("\n## %s\n\n%s\n", title, strings.Trim(text, "\r\n"))
}

var (
	topicLine = lazyregexp.New(`(?m)^[ \t]*#[ \t]+(.+)$`)
	// A no-break space that was saved as Latin-1 reads as U+FFFD.
	fromLine  = lazyregexp.New("(?mi)^[-* \t]*From[* \ufffd]*:[*` \t]*([^\\s`*,(]+)")
	untilLine = lazyregexp.New(`(?mi)^[-* \t]*Valid[ \x{fffd}]+until[* \x{fffd}]*:(.+)$`)
	isoTime   = lazyregexp.New(`\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d))?`)

	answerHeading = lazyregexp.New(`(?mi)^##[ \t]+` + AnswerSection + `.*$`)
	inboxPath     = lazyregexp.New(`([\pL\pN][\pL\pM\pN._-]*)/inbox\b`)
)

// plainSpaces turns no-break and other typographic spaces, which editors and web pages put in, into plain ones.
func plainSpaces(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Zs, r) {
			return ' '
		}
		return r
	}, text)
}

// AnswerPlace reads a request's [AnswerSection]: its words, and the machines whose inboxes they name, as in desk/inbox/.
func AnswerPlace(body string) (words string, inboxes []string) {
	// The last one counts, since the sections before it may quote another letter.
	parts := answerHeading().Split(plainSpaces(body), -1)
	if len(parts) < 2 {
		return "", nil
	}
	words, _, _ = strings.Cut(parts[len(parts)-1], "\n## ")
	for _, path := range inboxPath.FindAllStringSubmatch(words, -1) {
		inboxes = append(inboxes, path[1])
	}
	slices.Sort(inboxes)
	return strings.TrimSpace(words), slices.Compact(inboxes)
}

// claims reads what an unsigned letter says of itself, in the lines before its first section.
func claims(text string) Header {
	top, _, _ := strings.Cut(plainSpaces(plaintext.Cut(text, 8<<10)), "\n## ")
	h := Header{Kind: Request}
	if line := topicLine.FindStringSubmatch(top); line != nil {
		h.Topic = plaintext.Cut(plaintext.Line(line[1]), MaxTopic)
	}
	if line := fromLine.FindStringSubmatch(top); line != nil && !badName(line[1]) {
		h.From = line[1]
	}
	if line := untilLine.FindStringSubmatch(top); line != nil {
		h.Expires = statedExpiry(line[1])
	}
	return h
}

// statedExpiry reads free text. Only a lone ISO date or time is certain enough to expire a letter.
func statedExpiry(text string) time.Time {
	found := isoTime.FindAllString(text, 2)
	if len(found) != 1 {
		return time.Time{}
	}
	expiry, err := time.Parse(time.RFC3339, found[0])
	if day, dayErr := time.ParseInLocation(time.DateOnly, found[0], time.Local); dayErr == nil {
		expiry, err = day.AddDate(0, 0, 1).Add(-time.Second), nil
	}
	if err != nil || badTime(expiry.UTC()) {
		return time.Time{}
	}
	return expiry.UTC()
}
