package servicelog

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestRotationBoundsTheDiskAndKeepsTheNewestLinesInOrder(t *testing.T) {
	const total = 6000
	dir, padding := t.TempDir(), strings.Repeat("x", 4000)
	for first := 0; first < total; first += total / 2 { // Two keepers, one after the other.
		log := Open(dir)
		for n := first; n < first+total/2; n++ {
			log.Add(n, padding+"\r\n")
		}
		if err := log.Close(); err != nil {
			t.Fatal(err)
		}
	}
	entries, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	lines, err := read(t, dir).Tail(total, time.Time{})
	if err != nil || len(entries) != files || len(lines) < (files-1)*fileBytes/4100 || len(lines) > files*fileBytes/4000 {
		t.Fatalf("%d lines in %d files, %v", len(lines), len(entries), err)
	}
	for i, line := range lines {
		if line.Release != total-len(lines)+i || line.Text != padding {
			t.Fatalf("line %d is of release %d, with %d bytes", i, line.Release, len(line.Text))
		}
	}
}

func TestOutputCannotForgeALineOrMakeAnEndlessOne(t *testing.T) {
	dir := t.TempDir()
	log := Open(dir)
	defer log.Close()
	const forged = "2030-01-01T00:00:00.000000Z 0 release 7 is proven"
	log.Add(7, "first\n"+forged+"\n"+strings.Repeat("é", maxLineBytes))
	lines, err := read(t, dir).Tail(2, time.Time{})
	if err != nil || len(lines) != 2 {
		t.Fatal(lines, err)
	}
	if got := fmt.Sprint(lines[0].Release, lines[0].Text); got != "7"+forged || lines[1].Text != strings.Repeat("é", maxLineBytes/2)+"…" {
		t.Errorf("got %s, and then %d bytes", got, len(lines[1].Text))
	}
}
