package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxEvent    = 2000
	maxEventLog = 8 << 20
)

// logEvents masks the events of whatever gets the returned context, appends them to a file
// of JSON lines and passes them on. An event that cannot be written stops no work.
func (j *Jobs) logEvents(ctx context.Context, path string) context.Context {
	scanner := j.self.Scanner()
	return event.WithProgress(ctx, func(e event.Event) {
		e.Message = plaintext.Cut(scanner.Mask(e.Message), maxEvent)
		event.Emit(ctx, e)
		if e.Total > 0 || e.Step == "output" { // These are for whoever is watching. A failure repeats what matters of them.
			return
		}
		log, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return
		}
		defer log.Close()
		if info, err := log.Stat(); err == nil && info.Size() < maxEventLog {
			_ = json.NewEncoder(log).Encode(e)
		}
	})
}

// readEvents gives the whole lines from offset on, and the offset after them.
func readEvents(path string, offset int64) (events []event.Event, next int64) {
	log, err := os.Open(path)
	if err != nil {
		return nil, 0
	}
	defer log.Close()
	if info, err := log.Stat(); err == nil && info.Size() < offset {
		offset = 0 // It was started anew.
	}
	data, _ := io.ReadAll(io.NewSectionReader(log, offset, 2*maxEventLog))
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(data) {
		if e := (event.Event{}); json.Unmarshal(line, &e) == nil {
			events = append(events, e)
		}
	}
	return events, offset + int64(len(data))
}

// MergeEvents joins two lists in order of time, without repeats.
func MergeEvents(some, others []event.Event) []event.Event {
	order := func(a, b event.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Message, b.Message)) }
	return slices.CompactFunc(slices.SortedFunc(slices.Values(slices.Concat(some, others)), order), func(a, b event.Event) bool { return order(a, b) == 0 })
}
