package index_test

import (
	"cmp"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
)

// bm25 is the baseline: the textbook formula over a file's path and content, sharing no code with the index.
type bm25 struct {
	documents  []document
	having     map[string]float64
	meanLength float64
}

type document struct {
	path   string
	length float64
	counts map[string]float64
}

var word = regexp.MustCompile(`[a-z0-9]+`)

func words(text string) []string { return word.FindAllString(strings.ToLower(text), -1) }

// newBM25 is given an advantage: it sees only the kinds of file that occur among the answers.
func newBM25(corpus fs.FS, changes []change) (*bm25, error) {
	kinds := make(map[string]bool)
	for _, c := range changes {
		for _, name := range c.Files {
			kinds[path.Ext(name)] = true
		}
	}
	b := &bm25{having: make(map[string]float64)}
	err := fs.WalkDir(corpus, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !kinds[path.Ext(name)] || strings.HasPrefix(name, ".git/") {
			return err
		}
		data, err := fs.ReadFile(corpus, name)
		d := document{path: name, counts: make(map[string]float64)}
		for _, w := range words(name + " " + string(data)) {
			d.counts[w]++
			if d.counts[w] == 1 {
				b.having[w]++
			}
			d.length++
		}
		b.documents, b.meanLength = append(b.documents, d), b.meanLength+d.length
		return err
	})
	b.meanLength /= float64(len(b.documents))
	return b, err
}

func (b *bm25) search(query string) []string {
	const k1, lengthEffect = 1.2, 0.75
	scores := make(map[string]float64)
	var paths []string
	asked := slices.Compact(slices.Sorted(slices.Values(words(query))))
	for _, d := range b.documents {
		for _, w := range asked {
			rarity := math.Log(1 + (float64(len(b.documents))-b.having[w]+0.5)/(b.having[w]+0.5))
			n := d.counts[w]
			scores[d.path] += rarity * n * (k1 + 1) / (n + k1*(1-lengthEffect+lengthEffect*d.length/b.meanLength))
		}
		paths = append(paths, d.path)
	}
	slices.SortStableFunc(paths, func(x, y string) int { return cmp.Compare(scores[y], scores[x]) })
	return paths
}
