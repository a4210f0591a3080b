package statefile_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

type item struct {
	Key   string
	Count []int
	Text  string
}

// The test journal's head counts commits. Version 1 was a list of items.
type view = statefile.View[int]

func newJournal() *statefile.Journal[int] {
	return &statefile.Journal[int]{Version: 2, Migrate: func(v *view, old []byte) error {
		var list []*item
		err := json.Unmarshal(old, &list)
		for _, it := range list {
			items(v).Put(it.Key, it)
		}
		return err
	}}
}

func items(v *view) statefile.Table[item] {
	return statefile.NewTable(&v.Rows, "item", func(it *item) { it.Count = slices.Clone(it.Count) })
}

func newItem(key string) *item { return &item{key, []int{0}, strings.Repeat("x", 500)} }

func load(t *testing.T, j *statefile.Journal[int], path string) *view {
	t.Helper()
	v, _, err := j.Load(path)
	testkit.Must(t, err)
	return &v
}

// increment raises the head and every one of ten items together.
func increment(t *testing.T, j *statefile.Journal[int], path string) {
	v := load(t, j, path)
	for key := len(items(v).All()); key < 10; key++ {
		items(v).Put(strconv.Itoa(key), newItem(strconv.Itoa(key)))
	}
	v.Head++
	for _, it := range items(v).All() {
		it.Count[0]++
	}
	testkit.Must(t, j.Commit(path, v))
}

// wholeCount gives the number of increments, which the head and all the items must agree on.
func wholeCount(t *testing.T, j *statefile.Journal[int], path string) int {
	t.Helper()
	v := load(t, j, path)
	testkit.Equal(t, len(items(v).All()), min(v.Head, 1)*10)
	for _, it := range items(v).All() {
		testkit.Equal(t, it.Count[0], v.Head)
	}
	return v.Head
}

func theLog(t *testing.T, path string) string {
	t.Helper()
	logs, err := filepath.Glob(path + ".*.log")
	testkit.Must(t, err)
	testkit.Equal(t, len(logs), 1)
	return logs[0]
}

func TestAJournalKeepsWhatAListWould(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "state.json"), rand.New(rand.NewPCG(1, 2))
	writers, reader, logs := []*statefile.Journal[int]{newJournal(), newJournal()}, newJournal(), make(map[string]bool)
	var want []item
	for step := range 400 {
		writer := writers[random.IntN(2)]
		v := load(t, writer, path)
		for range 1 + random.IntN(2) { // A view may be committed again.
			key := fmt.Sprint("awkward\t\"key\"\n", random.IntN(12))
			switch i := slices.IndexFunc(want, func(it item) bool { return it.Key == key }); {
			case i < 0:
				v = load(t, writer, path)
				items(v).Put(key, newItem(key))
				want = append(want, *newItem(key))
			case random.IntN(3) == 0:
				items(v).Delete(key)
				want = slices.Delete(want, i, i+1)
			default:
				items(v).Get(key).Count[0], want[i].Count[0] = step%2, step%2
			}
			testkit.Equal(t, items(v).Get(key) != nil, slices.ContainsFunc(want, func(it item) bool { return it.Key == key }))
			testkit.Must(t, writer.Commit(path, v))
		}
		for _, j := range []*statefile.Journal[int]{writer, reader, newJournal()} {
			testkit.DeepEqual(t, append(want[:0:0], items(load(t, j, path)).Values()...), want)
			got := want[:0:0]
			for _, it := range items(load(t, j, path)).All() {
				got = append(got, item{it.Key, slices.Clone(it.Count), it.Text})
				it.Count[0] = -1 // A change that is not committed reaches no other view.
			}
			testkit.DeepEqual(t, got, want)
		}
		if step < 20 {
			continue // The first lines fit in the state file.
		}
		logs[theLog(t, path)] = true
		if size := len(testkit.ReadFile(t, theLog(t, path))); size > 32<<10 {
			t.Fatalf("the log of %d rows has %d bytes", len(want), size)
		}
	}
	testkit.Equal(t, len(logs), 2)
}

func TestACommitWritesOnlyWhatChanged(t *testing.T) {
	path, j := filepath.Join(t.TempDir(), "state.json"), newJournal()
	increment(t, j, path)
	state, log := testkit.ReadFile(t, path), testkit.ReadFile(t, theLog(t, path))
	v := load(t, j, path)
	all := items(v).All()
	items(v).Put("0", new(*all[0]))
	items(v).Delete("absent")
	testkit.Must(t, j.Commit(path, v))
	testkit.Equal(t, testkit.ReadFile(t, path), state)

	all[3].Text = "changed"
	testkit.Must(t, j.Commit(path, v))
	testkit.Equal(t, testkit.ReadFile(t, theLog(t, path)), log)
	all[4].Text = strings.Repeat("y", 4000)
	testkit.Must(t, j.Commit(path, v))
	testkit.Equal(t, testkit.ReadFile(t, theLog(t, path)), log+
		`item "3"`+"\t"+`{"Key":"3","Count":[1],"Text":"changed"}`+"\n"+
		`item "4"`+"\t"+`{"Key":"4","Count":[1],"Text":"`+all[4].Text+`"}`+"\n")
}

func TestARowWithInvalidUTF8DoesNoDamage(t *testing.T) {
	path, v, want := filepath.Join(t.TempDir(), "state.json"), new(view), json.RawMessage("\"\xff\"")
	statefile.NewTable[json.RawMessage](&v.Rows, "raw", nil).Put("\xfe", &want)
	testkit.Must(t, newJournal().Commit(path, v))
	testkit.DeepEqual(t, statefile.NewTable[json.RawMessage](&load(t, newJournal(), path).Rows, "raw", nil).Get("\xfe"), &want)
}

func TestNothingCountsUntilTheStateFileIsReplaced(t *testing.T) {
	path, warm := filepath.Join(t.TempDir(), "state.json"), newJournal()
	increment(t, warm, path)
	for count := 1; count < 12; count++ { // Some of these commits compact the log.
		log := theLog(t, path)
		state, lines := testkit.ReadFile(t, path), testkit.ReadFile(t, log)
		increment(t, warm, path)
		testkit.WriteFile(t, path, state)
		if theLog(t, path) != log {
			testkit.WriteFile(t, log, lines) // It is removed only after the commit.
		}
		testkit.Equal(t, wholeCount(t, newJournal(), path), count)
		testkit.Equal(t, wholeCount(t, warm, path), count)
		increment(t, newJournal(), path)
	}
}

func TestReadersAndKillsMeetOnlyWholeCommits(t *testing.T) {
	if path := os.Getenv(pathVariable); path != "" {
		for j := newJournal(); ; {
			increment(t, j, path)
			fmt.Println(wholeCount(t, j, path))
		}
	}
	path, warm := filepath.Join(t.TempDir(), "state.json"), newJournal()
	for range 10 {
		writer := again(t, path)
		out, err := writer.StdoutPipe()
		testkit.Must(t, err)
		testkit.Must(t, writer.Start())
		lines, committed := bufio.NewScanner(out), 0
		for range 20 {
			testkit.Equal(t, lines.Scan(), true)
			committed, err = strconv.Atoi(lines.Text())
			testkit.Must(t, err)
			testkit.Equal(t, min(wholeCount(t, warm, path), wholeCount(t, newJournal(), path)) >= committed, true)
		}
		testkit.Must(t, writer.Process.Kill())
		testkit.Equal(t, writer.Wait() != nil, true)
		testkit.Equal(t, wholeCount(t, newJournal(), path) >= committed, true)
	}
}

func TestADamagedLogIsNeverTakenForAnOlderOne(t *testing.T) {
	for name, spoil := range map[string]func(log string) string{
		"zeroed":           func(log string) string { return strings.Repeat("\x00", len(log)) },
		"cut short":        func(log string) string { return log[:len(log)-1] },
		"cut at a commit":  func(log string) string { return log[:len(log)/2] },
		"missing":          nil,
		"changed, if cold": func(log string) string { return strings.Replace(log, "x", "y", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			path, warm := filepath.Join(t.TempDir(), "state.json"), newJournal()
			increment(t, warm, path)
			increment(t, warm, path)
			if log := theLog(t, path); spoil == nil {
				testkit.Must(t, os.Remove(log))
			} else {
				testkit.WriteFile(t, log, spoil(testkit.ReadFile(t, log)))
			}
			_, _, err := newJournal().Load(path)
			testkit.Equal(t, fault.Is(err, fault.Damaged), true)
			_, _, err = warm.Load(path)
			testkit.Equal(t, fault.Is(err, fault.Damaged), !strings.HasSuffix(name, "if cold"))
		})
	}
}

func TestAnOlderVersionIsConvertedByItsFirstCommit(t *testing.T) {
	const version1 statefile.Format[[]*item] = 1
	path, want := filepath.Join(t.TempDir(), "state.json"), []*item{newItem("b"), newItem("a")}
	want[0].Text = strings.Repeat("y", 4000) // So that a log is written.
	for range 2 {                            // The second time is as if the first had been killed just before its commit.
		testkit.Must(t, version1.Save(path, want))
		j := newJournal()
		v := load(t, j, path)
		testkit.DeepEqual(t, items(v).All(), want)
		_, _, err := version1.Load(path)
		testkit.Must(t, err)

		testkit.Must(t, j.Commit(path, v))
		testkit.DeepEqual(t, items(load(t, newJournal(), path)).All(), want)
		_, _, err = version1.Load(path)
		testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
	}
}
