package index

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// BytesPerToken is how budgets are counted. Models' tokens of code and English average more, so a budget errs on the safe side.
	BytesPerToken = 3

	defaultLimit = 10
	excerptLines = 16
	maxLineBytes = 200
)

// Query is a search.
type Query struct {
	// Text is a task or a few words, in prose or identifiers. Its first line counts most.
	Text string
	// Changed are the paths that the work in hand has changed, which rank higher.
	Changed []string
	// Limit is the most results to give, 10 if zero.
	Limit int
	// Tokens bounds all excerpts together. With zero there are none.
	Tokens int
}

func (q Query) bytes() int { return min(q.Tokens, math.MaxInt32/BytesPerToken) * BytesPerToken }

// Result is a file that matches.
type Result struct {
	Path  string  `json:"path"`
	Score float64 `json:"score"`
	// Line is where Excerpt begins, counting from 1.
	Line    int    `json:"line,omitempty"`
	Excerpt string `json:"excerpt,omitempty"`
}

// Search gives the files that match, best first. The result is never nil.
func (x *Index) Search(query Query) []Result {
	found, worth := x.rank(query)
	found = found[:min(len(found), cmp.Or(max(query.Limit, 0), defaultLimit))]
	results := make([]Result, len(found))
	left := query.bytes()
	for i, r := range found {
		results[i] = Result{Path: r.file.Path, Score: math.Round(r.score*100) / 100}
		// A better file may take twice an even share of what is left.
		if share := min(left, left/(len(found)-i)*2); share > 0 {
			results[i].Line, results[i].Excerpt = x.excerpt(r.file.Path, worth, share)
			left -= len(results[i].Excerpt)
		}
	}
	return results
}

// Brief is a search as text for a model: the files that say how the repository is laid out,
// then the results with their excerpts. All of it together fits query.Tokens.
func (x *Index) Brief(query Query) string {
	var out strings.Builder
	budget := query.bytes()
	write := func(text string) {
		if out.Len()+len(text) <= budget {
			out.WriteString(text)
		}
	}
	var structural []string
	for _, f := range x.files {
		if structuralPath.MatchString(f.Path) {
			structural = append(structural, plaintext.Line(f.Path))
		}
	}
	if line := "At the top of the repository: " + strings.Join(structural, ", ") + "\n"; structural != nil && len(line) < budget/4 {
		write(line)
	}
	query.Tokens -= query.Tokens / 5 // For the headings.
	for _, result := range x.Search(query) {
		write(fmt.Sprintf("\n== %s:%d\n%s", plaintext.Line(result.Path), max(result.Line, 1), result.Excerpt))
	}
	return out.String()
}

// lines reads a file as it is now. One that has gone, or holds a secret, has none.
func (x *Index) lines(path string) []string {
	root, err := os.OpenRoot(x.options.Dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	data, _ := read(root, path)
	decoded, _ := text(data, x.options.Secrets)
	return slices.Collect(strings.Lines(decoded))
}

// excerpt gives whole lines around the best match, in at most limit bytes.
func (x *Index) excerpt(path string, worth map[term]float64, limit int) (line int, excerpt string) {
	lines := x.lines(path)
	first, _ := bestPassage(lines, worth)
	var out strings.Builder
	for _, next := range lines[first:min(first+excerptLines, len(lines))] {
		next = strings.TrimSuffix(next, "\n")
		if len(next) > maxLineBytes {
			next = plaintext.Cut(next, maxLineBytes) + "…"
		}
		next = plaintext.Block(next) + "\n"
		if out.Len()+len(next) > limit {
			break
		}
		out.WriteString(next)
	}
	if out.Len() == 0 {
		return 0, ""
	}
	return first + 1, out.String()
}

// bestPassage finds the matching line that is followed most closely by most of the query.
func bestPassage(lines []string, worth map[term]float64) (first int, best float64) {
	hits := make([][]term, len(lines))
	for i, line := range lines {
		eachTerm(line, func(t term, _ bool) {
			if worth[t] > 0 && !slices.Contains(hits[i], t) {
				hits[i] = append(hits[i], t)
			}
		})
	}
	counted := make(map[term]bool)
	for i := range lines {
		if hits[i] == nil {
			continue
		}
		clear(counted)
		score := 0.0
		for distance, found := range hits[i:min(i+excerptLines, len(lines))] {
			for _, t := range found {
				if !counted[t] {
					counted[t] = true
					score += worth[t] * (1 - float64(distance)/(2*excerptLines))
				}
			}
		}
		if score > best {
			best, first = score, i
		}
	}
	return first, best
}
