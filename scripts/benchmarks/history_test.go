package benchmarks_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const pastLetters = 100_000

// BenchmarkHistory times `fleet history` as a whole process.
func BenchmarkHistory(b *testing.B) {
	laptop, desktop := pair(b, b.TempDir())
	inventHistory(laptop, desktop)
	for _, query := range []struct {
		name, args string
		letters    int
	}{
		{"rare-word", "zeppelin", pastLetters / 1000},
		{"word-in-all", "build", pastLetters},
		{"no-words", "", pastLetters},
		{"filters", "--machine desktop --state handled --before 1d", pastLetters},
	} {
		b.Run(query.name, func(b *testing.B) {
			var times []time.Duration
			var searches []run
			for b.Loop() {
				for range 5 {
					search := finish(b, laptop.command(strings.Fields("history --json "+query.args)...))
					var found fleet.History
					testkit.Must(b, json.Unmarshal(search.stdout, &found))
					if found.TotalLetters != query.letters {
						b.Fatalf("found %d letters, want %d", found.TotalLetters, query.letters)
					}
					times, searches = append(times, search.took), append(searches, search)
				}
			}
			b.Logf("Processor time of a search: %.2f s.", processorTime(searches...)/float64(len(searches)))
			target(b, milliseconds(median(times)), 1000, "median-ms")
		})
	}
}

// inventHistory has m handle one real letter, and fills its log with variations of that
// letter's line: each a thread of its own, with 200 words drawn from 50,000 by Zipf's law.
func inventHistory(m, sender machine) {
	b := m.b
	var sent fleet.Receipt
	testkit.Must(b, json.Unmarshal(sender.send("laptop").stdout, &sent))
	m.fleet("sync")
	m.fleet("handle", sent.ID)
	path := filepath.Join(m.home, ".agent-coordination", "state", "history.v1.log")
	real, err := os.ReadFile(path)
	testkit.Must(b, err)
	encoded, text, _ := strings.Cut(strings.TrimSpace(string(real)), "\t")
	var record mailbox.Record
	testkit.Must(b, json.Unmarshal([]byte(encoded), &record))

	file, err := os.Create(path)
	testkit.Must(b, err)
	log, r := bufio.NewWriter(file), record.Received
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 50_000)
	for n := range pastLetters {
		r.ID, r.Created = letter.NewID(), time.Now().UTC().Add(-time.Duration(pastLetters-n+100)*30*time.Minute).Truncate(time.Second)
		r.Thread, r.Key, r.Name = r.ID, r.ID+r.ID, letter.SealedName(r.Header)
		words := strings.Fields(strings.ReplaceAll(text, sent.ID, r.ID))
		for range 200 {
			words = append(words, fmt.Sprintf("w%05d", zipf.Uint64()))
		}
		if n%1000 == 0 {
			words = append(words, "zeppelin")
		}
		slices.Sort(words)
		line, err := json.Marshal(record)
		testkit.Must(b, err)
		fmt.Fprintf(log, "\n%s\t%s \n", line, strings.Join(slices.Compact(words), " "))
	}
	testkit.Must(b, log.Flush())
	testkit.Must(b, file.Close())
}
