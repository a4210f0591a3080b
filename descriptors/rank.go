package descriptors

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// Pages is what one machine says of itself in words.
type Pages struct {
	Capabilities, Inventory string
}

// Match is how well one machine's pages fit a search.
type Match struct {
	// Score is zero if none of the words occurs.
	Score float64
	// Lines are the first few that hold one of the words.
	Lines []string
}

const (
	inventoryWeight = 0.5
	maxLines        = 3
	minPrefix       = 4
)

var htmlComment = lazyregexp.New(`(?s)<!--.*?-->`)

// Rank scores each machine's pages for a query. A word counts for more the fewer
// machines have it, and repeating it gains nothing, so a long page has no advantage.
func Rank(query string, machines []Pages) []Match {
	pages := make([][]line, len(machines))
	for i, machine := range machines {
		pages[i] = append(linesOf(machine.Capabilities, 1), linesOf(machine.Inventory, inventoryWeight)...)
	}
	matches := make([]Match, len(machines))
	for _, word := range keywords(query) {
		weights, having := make([]float64, len(machines)), 0.0
		for i, page := range pages {
			at := slices.IndexFunc(page, func(l line) bool { return l.has(word) })
			if at < 0 {
				continue
			}
			weights[i], having = page[at].weight, having+1
			if match := &matches[i]; len(match.Lines) < maxLines && !slices.Contains(match.Lines, page[at].text) {
				match.Lines = append(match.Lines, page[at].text)
			}
		}
		for i, weight := range weights {
			matches[i].Score += weight * (1 + math.Log(float64(len(machines))/max(having, 1))/4)
		}
	}
	return matches
}

// keywords leaves out the small words of a question such as "who has a GPU", unless they are all there is.
func keywords(query string) []string {
	const filler = "a an and any are can do does for has have i in is it me my of on or that the to what which who with"
	all := slices.Compact(slices.Sorted(slices.Values(words(query))))
	telling := slices.DeleteFunc(slices.Clone(all), func(word string) bool { return slices.Contains(strings.Fields(filler), word) })
	if len(telling) == 0 {
		return all
	}
	return telling
}

type line struct {
	text   string
	words  []string
	weight float64
}

func linesOf(page string, weight float64) (lines []line) {
	for text := range strings.Lines(htmlComment.ReplaceAllString(page, "")) {
		lines = append(lines, line{strings.TrimSpace(text), words(text), weight})
	}
	return lines
}

// has lets "signing" find "signs" and "postgres" find "PostgreSQL", but not "go" find "good".
func (l line) has(word string) bool {
	root := stem(word)
	unspaced := strings.ContainsFunc(word, func(r rune) bool { return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) })
	return slices.ContainsFunc(l.words, func(other string) bool {
		return root == stem(other) || len(word) >= minPrefix && strings.HasPrefix(other, word) || unspaced && strings.Contains(other, word)
	})
}

// stem takes an English ending off a word.
func stem(word string) string {
	for _, ending := range []string{"ing", "ers", "er", "ed", "es", "e", "s"} {
		if root, found := strings.CutSuffix(word, ending); found && (len(root) >= 3 || ending == "s" && len(root) == 2) {
			return root
		}
	}
	return word
}

// words keeps '+' and '#', which tell C++ from C#.
func words(text string) []string {
	all := strings.FieldsFunc(norm.NFC.String(strings.ToLower(text)), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && r != '+' && r != '#'
	})
	return slices.DeleteFunc(all, func(word string) bool { return strings.Trim(word, "+#") == "" })
}
