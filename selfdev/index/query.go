package index

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const (
	// A long task is ranked by its beginning, which bounds the cost of a search.
	maxQueryTerms  = 256
	maxIdentifiers = 20
	// pairWeight is for two neighbouring words taken as one.
	pairWeight = 0.4
)

var (
	// noise is trailers, links and issue numbers.
	noise = lazyregexp.New(`(?im)^[a-z-]+-by:.*$|https?://\S+|#\d+`)
	// scope is the area that a title names first: "parser: ..." or "fix(parser): ...".
	scope = lazyregexp.New(`^(?:\w+\(([^)\n]{1,40})\)!?|([^:\n]{1,40})):\s`)
	// code is what is written as code: `quoted`, a.member, camelCase, snake_case or a call().
	code       = lazyregexp.New("`[^`\n]{2,60}`" + `|\w+(?:(?:\.|::|#)\w+)+|\w*(?:[a-z][A-Z]|_)\w*|\w+\(\)`)
	aboutTests = lazyregexp.New(`(?i)\b(?:tests?|testing|specs?|flaky)\b`)
	aboutProse = lazyregexp.New(`(?i)\b(?:docs?|documentation|readme|manual|typos?|changelog)\b`)
)

// Words that say how a request is phrased, and nothing of where it belongs.
const fillers = "a an the and or of to in on at by for from with as is are was be been being it its this that these when while " +
	"if so not no do don t s we i you should would can could please instead after before fix add make use support bug issue"

// request is a query's text, taken apart. Its first line is its title.
type request struct {
	terms []wanted
	// names and titleNames are the words that could be a file's name.
	names, titleNames      map[string]bool
	wantsTests, wantsProse bool
	// identifiers are the names that it writes as code.
	identifiers []string
}

// wanted is one term of a query.
type wanted struct {
	term term
	// weight is 1 for a word that the title has once.
	weight  float64
	inScope bool
}

func parse(text string) request {
	text = strings.TrimSpace(text)
	title, _, _ := strings.Cut(text, "\n")
	clean := noise.ReplaceAllString(text, "")
	r := request{
		terms: weigh(clean, fillers), names: fileNames(text), titleNames: fileNames(title),
		wantsTests: aboutTests.MatchString(title), wantsProse: aboutProse.MatchString(title),
	}
	for _, written := range code.FindAllString(clean, maxIdentifiers) {
		r.identifiers = append(r.identifiers, strings.FieldsFunc(written, func(r rune) bool { return !inName(r) })...)
	}
	r.identifiers = slices.Compact(slices.Sorted(slices.Values(r.identifiers)))
	if len(r.terms) == 0 { // Fillers and noise are all there is to go by.
		r.terms = weigh(text, "")
	}
	return r
}

// weigh gives the terms of text that are not among those of skipped.
func weigh(text, skipped string) (terms []wanted) {
	counts, seen := make(map[term]float64), make(map[term]bool)
	eachTerm(text, func(t term, _ bool) { counts[t]++ })
	eachTerm(skipped, func(t term, _ bool) { seen[t] = true })
	add := func(text string, weight float64, inScope bool) {
		eachTerm(text, func(t term, _ bool) {
			if !seen[t] && len(terms) < maxQueryTerms {
				seen[t] = true
				terms = append(terms, wanted{t, weight * math.Sqrt(max(counts[t], 1)), inScope})
			}
		})
	}
	addProse := func(text string, weight float64) {
		add(text, weight, false)
		// Prose writes apart what code writes as one.
		words := strings.Fields(text)
		for i := 1; i < min(len(words), maxQueryTerms); i++ {
			add(words[i-1]+"_"+words[i], weight*pairWeight, false)
		}
	}
	title, body, _ := strings.Cut(text, "\n")
	if area := scope.FindStringSubmatch(title); area != nil {
		add(area[1]+area[2], 1, true)
	}
	addProse(title, 1)
	// The longer the body, the less each word says: 0.6 with 9 words, and 0.2 with 200.
	addProse(body, 3/math.Sqrt(float64(len(strings.Fields(body))+16)))
	return terms
}

func fileNames(text string) map[string]bool {
	names := make(map[string]bool)
	separates := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	for word := range strings.FieldsFuncSeq(text, separates) {
		if word = strings.TrimRight(word, "."); strings.Contains(word, ".") {
			names[word] = true
		}
	}
	return names
}
