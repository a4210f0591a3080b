package index_test

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
)

// bm25 is the baseline: the textbook formula over a file's path and content, sharing no code with the index.
type bm25 map[string]document

type document struct {
	length float64
	counts map[string]float64
}

var word = regexp.MustCompile(`[a-z0-9]+`)

func words(text string) []string { return word.FindAllString(strings.ToLower(text), -1) }

func (b bm25) add(name, content string) {
	d := document{counts: make(map[string]float64)}
	for _, w := range words(name + " " + content) {
		d.counts[w]++
		d.length++
	}
	b[name] = d
}

func (b bm25) search(query string) []string {
	const k1, lengthEffect = 1.2, 0.75
	meanLength := 0.0
	for _, d := range b {
		meanLength += d.length / float64(len(b))
	}
	scores := make(map[string]float64)
	for _, w := range slices.Compact(slices.Sorted(slices.Values(words(query)))) {
		having := 0.0
		for _, d := range b {
			having += min(d.counts[w], 1)
		}
		rarity := math.Log(1 + (float64(len(b))-having+0.5)/(having+0.5))
		for name, d := range b {
			n := d.counts[w]
			scores[name] += rarity * n * (k1 + 1) / (n + k1*(1-lengthEffect+lengthEffect*d.length/meanLength))
		}
	}
	return slices.SortedFunc(maps.Keys(b), func(x, y string) int { return cmp.Or(cmp.Compare(scores[y], scores[x]), cmp.Compare(x, y)) })
}
