package servicelog

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func read(t *testing.T, dir string) *Reader {
	r := NewReader(dir)
	t.Cleanup(r.Close)
	return r
}

func texts(t *testing.T) func([]Line, error) string {
	return func(lines []Line, err error) string {
		t.Helper()
		testkit.Must(t, err)
		var all []string
		for _, line := range lines {
			all = append(all, line.Text)
		}
		return strings.Join(all, " ")
	}
}

// addAlone writes a line into a file of its own, by rotating first.
func addAlone(t *testing.T, dir, text string) {
	log := Open(dir)
	log.files.FileBytes = 1
	log.Add(1, text)
	testkit.Must(t, log.Close())
}

func TestAReaderGoesOnAfterItsTailAndWaitsForWholeLines(t *testing.T) {
	dir, said := t.TempDir(), texts(t)
	early, r := read(t, dir), read(t, dir)
	testkit.Equal(t, said(early.Tail(5, time.Time{})), "")
	addAlone(t, dir, "a\nb\nc")
	testkit.Equal(t, said(r.Tail(2, time.Time{})), "b c")
	testkit.Equal(t, said(r.Next()), "")

	file, err := filesIn(dir).Open()
	testkit.Must(t, err)
	defer file.Close()
	fmt.Fprint(file, "2030-01-01T00:00:00.000000Z 1 ha")
	testkit.Equal(t, said(r.Next()), "")
	fmt.Fprint(file, "lf\n")
	testkit.Equal(t, said(r.Next()), "half")
	testkit.Equal(t, said(early.Next()), "a b c half")

	testkit.Must(t, os.Truncate(file.Name(), 0))
	fmt.Fprint(file, "2030-01-01T00:00:00.000000Z 1 anew\n")
	testkit.Equal(t, said(r.Next()), "anew")
}
