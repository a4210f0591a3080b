package watcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/servicelog"
)

const (
	defaultLogLines = 100
	maxLogLines     = 10_000
)

// LogsRequest asks for the end of the services' output.
type LogsRequest struct {
	Service string // empty for all
	Lines   int    // 100 if zero, and at most 10,000
	Since   time.Time
}

// Check needs no watcher, so that a request can be refused before it is sent.
func (r LogsRequest) Check() error {
	if r.Lines < 0 || r.Lines > maxLogLines {
		return fault.New(fault.BadInput, "cannot give %d lines", r.Lines).Fix("Ask for between 1 and %d.", maxLogLines)
	}
	return checkOptionalName(r.Service)
}

// Logs is output, oldest first.
type Logs struct {
	Lines []LogLine `json:"lines"`
}

// LogLine is one line that a release printed, masked. With no Release it is the keeper's own.
type LogLine struct {
	Time    time.Time `json:"time"`
	Service string    `json:"service"`
	Release int       `json:"release,omitempty"`
	Text    string    `json:"text"`
}

// Logs reads what the services printed, across their releases, also after one was removed.
func (w *Watcher) Logs(ctx context.Context, request LogsRequest) (Logs, error) {
	count := cmp.Or(request.Lines, defaultLogLines)
	names, err := record.Names(w.config.Dir)
	if err := fault.Join(request.Check(), err); err != nil {
		return Logs{}, err
	}
	if request.Service != "" {
		if !slices.Contains(names, request.Service) {
			return Logs{}, w.notDeployed(request.Service)
		}
		names = []string{request.Service}
	}
	lines := []LogLine{}
	for _, name := range names {
		tail, err := servicelog.Tail(record.Dir(w.config.Dir, name), count, request.Since)
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return Logs{}, err
		}
		for _, line := range tail {
			lines = append(lines, LogLine{line.Time, name, line.Release, line.Text})
		}
	}
	slices.SortStableFunc(lines, func(a, b LogLine) int { return a.Time.Compare(b.Time) })
	lines = newest(lines, count)
	// A keeper knows only its own service's secrets.
	o := w.begin()
	for i := range lines {
		lines[i].Text = o.mask(lines[i].Text)
	}
	return Logs{lines}, nil
}
