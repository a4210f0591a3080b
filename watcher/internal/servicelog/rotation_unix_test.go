//go:build unix

package servicelog

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAReaderCatchesUpWithRotationsOrSaysThatItCannot(t *testing.T) {
	dir, said := t.TempDir(), texts(t)
	addAlone(t, dir, "a")
	r := read(t, dir)
	testkit.Equal(t, said(r.Tail(1, time.Time{})), "a")
	log := Open(dir)
	log.Add(1, "b")
	testkit.Must(t, log.Close())
	for _, text := range []string{"c", "d", "e"} {
		addAlone(t, dir, text)
	}
	testkit.Equal(t, said(r.Next()), "b c d e")
	for _, text := range []string{"lost", "f", "g", "h", "i"} {
		addAlone(t, dir, text)
	}
	testkit.Equal(t, said(r.Next()), overrun+" f g h i")
	testkit.Equal(t, said(r.Next()), "")
}

func TestAReaderGetsEachLineOnceWhileTheLogRotates(t *testing.T) {
	const total = 600
	dir := t.TempDir()
	r := read(t, dir)
	// The writer stays within the files that are kept.
	ahead := make(chan struct{}, files-1)
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		for n := range total {
			ahead <- struct{}{}
			addAlone(t, dir, fmt.Sprint(n))
		}
	})
	var got, want []string
	for n := range total {
		want = append(want, fmt.Sprint(n))
	}
	for deadline := time.Now().Add(testkit.Timeout); len(got) < total && time.Now().Before(deadline); {
		lines, err := r.Next()
		if err != nil {
			t.Error(err)
		}
		for _, line := range lines {
			got = append(got, line.Text)
			select {
			case <-ahead:
			default:
			}
		}
	}
	go func() { // After a failure, the writer must still end.
		for range ahead {
		}
	}()
	writing.Wait()
	close(ahead)
	testkit.DeepEqual(t, got, want)
}
