package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/servicelog"
)

const (
	defaultLogLines = 100
	maxLogLines     = 10_000
	followLogsEvery = 200 * time.Millisecond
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

// Labelled is the line without its time.
func (l LogLine) Labelled() string {
	if l.Release == 0 {
		return fmt.Sprintf("%s[keeper] %s", l.Service, l.Text)
	}
	return fmt.Sprintf("%s[%d] %s", l.Service, l.Release, l.Text)
}

// Logs reads what the services printed, across their releases, also after one was removed.
func (w *Watcher) Logs(ctx context.Context, request LogsRequest) (Logs, error) {
	logs := w.openLogs(request)
	defer logs.close()
	lines, err := logs.tail(ctx)
	return Logs{lines}, err
}

// FollowLogs shows what [Watcher.Logs] would give, and then each later line once, until ctx ends. That is no error.
// With no service named, it takes in those that are deployed meanwhile.
func (w *Watcher) FollowLogs(ctx context.Context, request LogsRequest, show func([]LogLine)) error {
	logs := w.openLogs(request)
	defer logs.close()
	lines, err := logs.tail(context.WithoutCancel(ctx))
	for err == nil {
		if len(lines) > 0 {
			show(lines)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followLogsEvery):
		}
		lines, err = logs.next()
	}
	return err
}

// logReaders reads the logs of a request's services.
type logReaders struct {
	watcher   *Watcher
	request   LogsRequest
	byService map[string]*servicelog.Reader
}

func (w *Watcher) openLogs(request LogsRequest) *logReaders {
	return &logReaders{w, request, map[string]*servicelog.Reader{}}
}

func (l *logReaders) close() {
	for _, reader := range l.byService {
		reader.Close()
	}
}

func (l *logReaders) tail(ctx context.Context) ([]LogLine, error) {
	if err := l.request.Check(); err != nil {
		return nil, err
	}
	count := cmp.Or(l.request.Lines, defaultLogLines)
	lines, err := l.read(func(r *servicelog.Reader) ([]servicelog.Line, error) {
		tail, err := r.Tail(count, l.request.Since)
		return tail, errors.Join(err, context.Cause(ctx))
	})
	if err == nil && l.request.Service != "" && len(l.byService) == 0 {
		return nil, l.watcher.notDeployed(l.request.Service)
	}
	return l.mask(newest(lines, count)), err
}

func (l *logReaders) next() ([]LogLine, error) {
	lines, err := l.read((*servicelog.Reader).Next)
	return l.mask(lines), err
}

// read merges the services' lines by their times.
func (l *logReaders) read(take func(*servicelog.Reader) ([]servicelog.Line, error)) ([]LogLine, error) {
	dir := l.watcher.config.Dir
	names, err := record.Names(dir)
	if err != nil {
		return nil, err
	}
	lines := []LogLine{}
	for _, name := range names {
		if l.request.Service != "" && name != l.request.Service {
			continue
		}
		if l.byService[name] == nil {
			l.byService[name] = servicelog.NewReader(record.Dir(dir, name))
		}
		taken, err := take(l.byService[name])
		if err != nil {
			return nil, err
		}
		for _, line := range taken {
			lines = append(lines, LogLine{line.Time, name, line.Release, line.Text})
		}
	}
	slices.SortStableFunc(lines, func(a, b LogLine) int { return a.Time.Compare(b.Time) })
	return lines, nil
}

// mask reads the secrets anew, since they may change while a log is followed. A keeper knows only its own service's.
func (l *logReaders) mask(lines []LogLine) []LogLine {
	if len(lines) == 0 {
		return lines
	}
	o := l.watcher.begin()
	for i := range lines {
		lines[i].Text = o.mask(lines[i].Text)
	}
	return lines
}
