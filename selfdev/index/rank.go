package index

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// The weights of the ranking: BM25 over a file's words, plus its path, times what kind of file it is.
const (
	saturation     = 1.2
	lengthEffect   = 0.4
	declaredWeight = 2.0
	nameWeight     = 0.6
	folderWeight   = 0.5
	scopeWeight    = 2.0
	sizeEffect     = 0.05
	entryBoost     = 1.1
	recentBoost    = 1.25
	asideFactor    = 0.5
	derivedFactor  = 0.3
)

// A long task is ranked by its beginning, which bounds the cost of a search.
const maxQueryTerms = 256

var (
	// scope is the area that a title names first: "parser: ..." or "fix(parser): ...".
	scope      = lazyregexp.New(`^(?:\w+\(([^)\n]{1,40})\)!?|([^:\n]{1,40})):\s`)
	aboutTests = lazyregexp.New(`(?i)\b(?:tests?|specs?|flaky)\b`)
	aboutProse = lazyregexp.New(`(?i)\b(?:docs?|documentation|readme|manual|typos?|changelog)\b`)
)

// Words that say how a request is phrased, and nothing of where it belongs.
const fillers = "a an the and or of to in on at by for from with as is are was be been being it its this that these when while " +
	"if so not no do don t s we i you should would can could please instead after before fix add make use support bug issue"

// wanted is one term of a query.
type wanted struct {
	term term
	// weight is for a file's text, and pathWeight for its path. Both grow with the term's rarity.
	weight, pathWeight float64
	inScope            bool
}

func parse(query string) (terms []wanted) {
	seen := make(map[term]bool)
	eachTerm(fillers, func(t term, _ bool) { seen[t] = true })
	add := func(text string, inScope bool) {
		eachTerm(text, func(t term, _ bool) {
			if !seen[t] && len(terms) < maxQueryTerms {
				seen[t] = true
				terms = append(terms, wanted{term: t, inScope: inScope})
			}
		})
	}
	if area := scope.FindStringSubmatch(query); area != nil {
		add(area[1]+area[2], true)
	}
	add(query, false)
	// Prose writes apart what code writes as one.
	words := strings.Fields(query)
	for i := 1; i < min(len(words), maxQueryTerms); i++ {
		add(words[i-1]+"_"+words[i], false)
	}
	if len(terms) == 0 { // Fillers are all there is to go by.
		clear(seen)
		add(query, false)
	}
	return terms
}

type ranked struct {
	file  *file
	score float64
}

// rank gives the files that match at all, best first, and the terms as it weighed them.
func (x *Index) rank(query Query) ([]ranked, []wanted) {
	terms, meanWords := parse(query.Text), 1.0
	for _, f := range x.files {
		meanWords += float64(f.Content.Words) / float64(len(x.files))
	}
	places := x.places()
	scores := make([]float64, len(x.files))
	inText, inPath := make([]float64, len(x.files)), make([]float64, len(x.files))
	for t := range terms {
		w := &terms[t]
		for i := range x.files {
			inText[i], inPath[i] = x.files[i].Content.match(w.term, meanWords), places[i].match(*w)
		}
		w.weight, w.pathWeight = rarity(inText), rarity(inPath)
		for i := range scores {
			scores[i] += w.weight*inText[i] + w.pathWeight*inPath[i]
		}
	}
	var found []ranked
	prior := query.prior(meanWords)
	for i, score := range scores {
		if score > 0 {
			found = append(found, ranked{&x.files[i], score * prior(&x.files[i], places[i])})
		}
	}
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Compare(b.score, a.score) })
	return found, terms
}

// rarity is BM25's inverse document frequency.
func rarity(matches []float64) float64 {
	having := 0.0
	for _, match := range matches {
		if match > 0 {
			having++
		}
	}
	return math.Log(1 + (float64(len(matches))-having+0.5)/(having+0.5))
}

func (c *content) match(t term, meanWords float64) float64 {
	all, declared := c.count(t)
	n := all + declaredWeight*declared
	return n * (saturation + 1) / (n + saturation*(1-lengthEffect+lengthEffect*float64(c.Words)/meanWords))
}

// prior says how likely a file is to need changing, whatever its words.
func (q Query) prior(meanWords float64) func(*file, place) float64 {
	wantsTests, wantsProse := aboutTests.MatchString(q.Text), aboutProse.MatchString(q.Text)
	recent := make(map[string]bool)
	for _, name := range q.Recent {
		recent[name] = true
	}
	return func(f *file, p place) float64 {
		factor := math.Pow(float64(f.Content.Words+1)/meanWords, sizeEffect)
		switch {
		case strings.Contains(q.Text, path.Base(f.Path)) && path.Ext(f.Path) != "":
			factor *= 2 // It was asked for by name.
		case f.Content.Generated || p.derived:
			factor *= derivedFactor
		case p.test && !wantsTests, p.prose && !wantsProse:
			factor *= asideFactor
		}
		if p.structural {
			factor *= entryBoost
		}
		if recent[f.Path] {
			factor *= recentBoost
		}
		return factor
	}
}
