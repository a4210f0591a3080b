package index

import (
	"cmp"
	"encoding/binary"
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
	// Postings are sorted records: a term, how often it occurs, and how often in a declaration.
	Postings []byte
}

const (
	postingBytes = 6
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
	type counts struct{ all, declared uint8 }
	found := make(map[term]counts, min(len(decoded)/32, 4096))
	for line := range strings.Lines(decoded) {
		declaration := declares(line)
		eachTerm(line, func(t term, joined bool) {
			n := found[t]
			n.all = min(n.all, math.MaxUint8-1) + 1
			if declaration {
				n.declared = min(n.declared, math.MaxUint8-1) + 1
			}
			found[t] = n
			if !joined {
				c.Words++
			}
		})
	}
	records := make([]uint64, 0, len(found))
	for t, n := range found {
		records = append(records, uint64(t)<<16|uint64(n.all)<<8|uint64(n.declared))
	}
	slices.Sort(records)
	c.Postings = make([]byte, 0, len(records)*postingBytes)
	for _, record := range records {
		c.Postings = append(binary.BigEndian.AppendUint32(c.Postings, uint32(record>>16)), byte(record>>8), byte(record))
	}
	return c
}

// declares reports whether a line begins with a word that opens a definition in a common language.
func declares(line string) bool {
	first, _, _ := strings.Cut(strings.TrimLeft(line, " \t"), " ")
	switch first {
	case "func", "type", "def", "class", "fn", "pub", "impl", "trait", "struct", "enum", "interface", "module",
		"function", "export", "async", "public", "private", "protected", "static", "fun", "sub", "#define":
		return true
	}
	return false
}

func (c *content) count(t term) (all, declared float64) {
	i, found := sort.Find(len(c.Postings)/postingBytes, func(i int) int {
		return cmp.Compare(t, term(binary.BigEndian.Uint32(c.Postings[i*postingBytes:])))
	})
	if !found {
		return 0, 0
	}
	return float64(c.Postings[i*postingBytes+4]), float64(c.Postings[i*postingBytes+5])
}
