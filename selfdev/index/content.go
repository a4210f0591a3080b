package index

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// content is all that depends on a file's bytes alone.
type content struct {
	Searchable, Generated bool
	Words                 int
	// Defining has the terms of the lines that define something.
	All, Defining postings
}

// postings are sorted records: a term, and how often it occurs.
type postings []byte

const (
	postingBytes = 5
	// Text whose lines are longer than this on average was not written by hand.
	maxMeanLine = 300
)

var generatedMark = lazyregexp.New(`(?i)do not edit|@generated|auto-?generated`)

// text decodes a file, unless it is binary or holds a secret.
func text(data []byte, own []string) (string, bool) {
	// UTF-16 has NUL bytes too, but none are left once it is decoded.
	if strings.Contains(plaintext.Decode(data[:min(len(data), 1024)]), "\x00") {
		return "", false
	}
	decoded := plaintext.Decode(data)
	if _, found := secrets.Find(decoded, own); found || strings.Contains(decoded, "\x00") {
		return "", false
	}
	return decoded, true
}

func analyse(data []byte) content {
	decoded, ok := text(data, nil)
	if !ok {
		return content{}
	}
	c := content{Searchable: true}
	c.Generated = generatedMark.MatchString(plaintext.Cut(decoded, 400)) || len(decoded)/(strings.Count(decoded, "\n")+1) > maxMeanLine
	var defining strings.Builder
	for line := range strings.Lines(decoded) {
		if definedBy(line) != "" {
			defining.WriteString(line)
		}
	}
	c.All, c.Words = postingsOf(decoded)
	c.Defining, _ = postingsOf(defining.String())
	return c
}

func postingsOf(text string) (p postings, words int) {
	counts := make(map[term]uint8, min(len(text)/32, 4096))
	eachTerm(text, func(t term, joined bool) {
		counts[t] = min(counts[t], math.MaxUint8-1) + 1
		if !joined {
			words++
		}
	})
	p = make(postings, 0, len(counts)*postingBytes)
	for _, t := range slices.Sorted(maps.Keys(counts)) {
		p = append(binary.BigEndian.AppendUint32(p, uint32(t)), counts[t])
	}
	return p, words
}

func (p postings) count(t term) float64 {
	i, found := sort.Find(len(p)/postingBytes, func(i int) int {
		return cmp.Compare(t, term(binary.BigEndian.Uint32(p[i*postingBytes:])))
	})
	if !found {
		return 0
	}
	return float64(p[i*postingBytes+4])
}
