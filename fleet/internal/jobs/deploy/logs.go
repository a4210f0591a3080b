package deploy

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/watcher"
)

// maxMailedLogs leaves room in a letter's body.
const maxMailedLogs = 2 << 20

// LogsRequest asks for the end of the services' output. The job's result is a [Logs].
type LogsRequest struct {
	jobs.Dispatch
	Service string
	// Lines is 100 if zero.
	Lines int
	// Since is a date, a timestamp, or a duration back from now.
	Since string
}

// Logs is what services printed, masked, oldest first.
type Logs struct {
	watcher.Logs
	// Omitted counts the oldest lines, which were left out to fit a letter.
	Omitted int `json:"omitted,omitempty"`
}

// Logs reads what a watcher's services printed, across their releases.
func (d *Deploys) Logs(ctx context.Context, r LogsRequest) (jobs.Job, error) {
	o, err := r.order()
	if err != nil {
		return jobs.Job{}, err
	}
	return d.dispatchWatcher(ctx, r.Dispatch, o)
}

func (r LogsRequest) order() (*logsOrder, error) {
	since, err := until.ParseAnySince(r.Since, time.Now())
	if err != nil {
		return nil, err
	}
	o := &logsOrder{Service: r.Service, Lines: r.Lines, Since: since}
	return o, o.wellFormed()
}

type logsOrder struct {
	Service string    `json:"service,omitempty"`
	Lines   int       `json:"lines,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

func (o *logsOrder) Profile() jobs.Profile { return watcherProfile("logs", "inspect", o.Service) }

func (o *logsOrder) wellFormed() error { return watcher.LogsRequest(*o).Check() }

func (o *logsOrder) do(ctx context.Context, w *watcher.Watcher, r run) (any, error) {
	all, err := w.Logs(ctx, watcher.LogsRequest(*o))
	logs, size := Logs{Logs: all}, 0
	for i, line := range slices.Backward(all.Lines) {
		encoded, _ := json.MarshalIndent(line, "      ", "  ") // As it will stand in the letter.
		size += len(encoded)
		if size > maxMailedLogs && r.Mailed() {
			logs.Lines, logs.Omitted = all.Lines[i+1:], i+1
			break
		}
	}
	return unlessFailed(logs, err)
}
