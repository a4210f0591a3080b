package index

import (
	"cmp"
	"math"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/internal/lists"
)

// A file's score is a weighted sum. The weights were fitted to real changes, as docs/performance.md says.
const (
	// For each term, times its weight and its rarity.
	textWeight    = 0.18
	passageWeight = 0.6
	nameWeight    = 0.3
	folderWeight  = 0.6
	scopeWeight   = 1.75

	// For each file.
	wholeNameWeight = 0.95
	testedWeight    = 0.65
	historyWeight   = 1.1
	sizeWeight      = 0.1
	namedBonus      = 2.2
	definesBonus    = 1.6
	changedBonus    = 1.0

	// These stand in for a history, and fade as it grows to enoughCommits.
	definingWeight  = 0.15
	extraSizeWeight = 0.2
	enoughCommits   = 200

	// BM25's k1 and b. Code repeats what it is about, so a word goes on counting for longer than in prose.
	saturation         = 5
	definingSaturation = 1.2
	lengthEffect       = 0.4

	// Only so many of the best files are read, for their best passage and their definitions.
	filesRead = 30
)

type ranked struct {
	file  *file
	kind  kind
	score float64
}

func sortByScore(found []ranked) {
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Compare(b.score, a.score) })
}

// rank gives the files that match at all, best first, and what each term is worth in a file's text.
func (x *Index) rank(query Query) ([]ranked, map[term]float64) {
	r, places := parse(query.Text), x.places()
	inText, worth, scale := x.matchText(r.terms)
	inPath, ofName := matchPaths(places, r.terms)
	tested, inHistory := matchTests(places, inText), x.history.match(r.terms)
	inDefining, noHistory := x.matchDefining(r.terms), max(1-float64(len(x.history.Commits))/enoughCommits, 0)

	var found []ranked
	isChanged := lists.Among(query.Changed)
	for i, p := range places {
		f := &x.files[i]
		score := scale*(textWeight*inText[i]+inPath[i]) + wholeNameWeight*ofName[i] + historyWeight*inHistory[f.Path]
		if score == 0 {
			continue
		}
		size := math.Log1p(float64(f.Content.Words))
		score += testedWeight*tested[i] + sizeWeight*size + r.prior(f, p)
		score += noHistory * (scale*definingWeight*inDefining[i] + extraSizeWeight*size)
		if isChanged(f.Path) {
			score += changedBonus
		}
		found = append(found, ranked{f, p.kind, score})
	}
	sortByScore(found)
	x.scoreLines(found[:min(len(found), filesRead)], r.identifiers, worth, scale)
	sortByScore(found)
	spreadKinds(found)
	sortByScore(found)
	return found, worth
}

// scoreLines reads the files, and adds what only their lines can say.
func (x *Index) scoreLines(best []ranked, identifiers []string, worth map[term]float64, scale float64) {
	definers := make([][]int, len(identifiers))
	for i := range best {
		lines := x.lines(best[i].file.Path)
		// Words that stand together say more than the same words spread over a file.
		_, score := bestPassage(lines, worth)
		best[i].score += scale * passageWeight * score
		for _, line := range lines {
			if n, found := slices.BinarySearch(identifiers, definedBy(line)); found && !slices.Contains(definers[n], i) {
				definers[n] = append(definers[n], i)
			}
		}
	}
	// The files that define one name share its bonus, and none gets more than two.
	shares := make([]float64, len(best))
	for _, files := range definers {
		for _, i := range files {
			shares[i] += 1 / float64(len(files))
		}
	}
	for i, share := range shares {
		best[i].score += definesBonus * min(share, 2)
	}
}

// spreadKinds lowers each further file of a kind that is not source, so that the word "test" in
// a title does not fill the first places with tests.
func spreadKinds(sorted []ranked) {
	before := make(map[kind]float64)
	for i, r := range sorted {
		if r.kind != source {
			sorted[i].score -= math.Log1p(before[r.kind])
			before[r.kind]++
		}
	}
}

// matchText gives each file's BM25. Its scale keeps a long query from drowning what is counted once for a file.
func (x *Index) matchText(terms []wanted) (scores []float64, worth map[term]float64, scale float64) {
	meanWords, squares := 1.0, 0.0
	for _, f := range x.files {
		meanWords += float64(f.Content.Words) / float64(len(x.files))
	}
	scores, worth = make([]float64, len(x.files)), make(map[term]float64)
	matches := make([]float64, len(x.files))
	for _, w := range terms {
		for i := range x.files {
			c := &x.files[i].Content
			n := c.All.count(w.term)
			matches[i] = n * (saturation + 1) / (n + saturation*(1-lengthEffect+lengthEffect*float64(c.Words)/meanWords))
		}
		if value := addMatches(scores, matches, w.weight); value > 0 {
			worth[w.term] = value
			squares += w.weight * w.weight
		}
	}
	return scores, worth, 1 / math.Sqrt(max(squares, 1))
}

// matchDefining gives each file's BM25 over the lines that define something, whatever their number.
func (x *Index) matchDefining(terms []wanted) []float64 {
	scores, matches := make([]float64, len(x.files)), make([]float64, len(x.files))
	for _, w := range terms {
		for i := range x.files {
			n := x.files[i].Content.Defining.count(w.term)
			matches[i] = n * (definingSaturation + 1) / (n + definingSaturation)
		}
		addMatches(scores, matches, w.weight)
	}
	return scores
}

// matchPaths scores each path, and gives the share of the file's name that the query has.
func matchPaths(places []place, terms []wanted) (scores, ofName []float64) {
	scores, ofName = make([]float64, len(places)), make([]float64, len(places))
	matches := make([]float64, len(places))
	for _, w := range terms {
		for i := range places {
			p := &places[i]
			matches[i] = p.match(w)
			if slices.Contains(p.name, w.term) {
				ofName[i] += min(w.weight, 1) / float64(len(p.name))
			}
		}
		addMatches(scores, matches, w.weight)
	}
	return scores, ofName
}

// matchTests gives each file, from 0 to 1, how well the tests that are named after it match.
func matchTests(places []place, inText []float64) []float64 {
	best, bySubject := 0.0, make(map[string]float64)
	for i, p := range places {
		best = max(best, inText[i])
		if p.kind == test {
			bySubject[p.subject] = max(bySubject[p.subject], inText[i])
		}
	}
	scores := make([]float64, len(places))
	for i, p := range places {
		if p.kind != test && best > 0 {
			scores[i] = bySubject[p.subject] / best
		}
	}
	return scores
}

// addMatches adds one term's matches to the scores, and gives what the term is worth: its weight
// times BM25's inverse document frequency, or zero if nothing matches.
func addMatches(scores, matches []float64, weight float64) float64 {
	having := 0.0
	for _, match := range matches {
		if match > 0 {
			having++
		}
	}
	if having == 0 {
		return 0
	}
	worth := weight * math.Log(1+(float64(len(matches))-having+0.5)/(having+0.5))
	for i, match := range matches {
		scores[i] += worth * match
	}
	return worth
}

// prior says how likely a file is to need changing, whatever its words.
func (r request) prior(f *file, p place) float64 {
	name, bonus := path.Base(f.Path), 0.0
	if r.names[name] {
		bonus = namedBonus
	}
	const ofSource = 4.7
	switch {
	case r.titleNames[name]:
		return bonus + ofSource
	case f.Content.Generated || p.kind == derived:
		return bonus + 2.2
	case p.kind == test && r.wantsTests:
		return bonus + ofSource + 1.4
	case p.kind == test:
		return bonus
	case p.kind == prose && r.wantsProse:
		return bonus + ofSource + 0.3
	case p.kind == prose:
		return bonus + 2.4
	case p.kind == settings:
		return bonus + 3.2
	}
	return bonus + ofSource
}
