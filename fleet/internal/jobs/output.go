package jobs

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const (
	// followLease is how long a target shares a job's output after it was last asked to.
	followLease = 15 * time.Minute
	// uploadEvery bounds what that costs.
	uploadEvery = 2 * time.Second
)

// outputLog shares a running job's output: in a local file, and in the shared folder while its sender follows it.
type outputLog struct {
	jobs  *Jobs
	entry ledger.Entry
	began time.Time
	key   func() *sealing.PublicKey
	visit *mailbox.Visit
	// resumed is set if an earlier run left output.
	resumed bool

	mu    sync.Mutex
	tail  []byte
	total int64
}

// newOutputLog goes on from where a run that was cut off got to, which is where its followers are.
func newOutputLog(j *Jobs, e ledger.Entry) *outputLog {
	earlier := savedWindow(j.Ledger, e.Key)
	return &outputLog{
		jobs: j, entry: e, began: time.Now(), tail: []byte(earlier.Text), total: earlier.end(), resumed: earlier.end() > 0,
		key: sync.OnceValue(func() *sealing.PublicKey { return j.Receipts.keyOf(e) }),
	}
}

// savedWindow gives an empty one if the local file is missing or half written.
func savedWindow(l ledger.Ledger, key string) (w window) {
	data, _ := statefile.ReadFile(l.Path(key, layout.JobOutput))
	if json.Unmarshal(data, &w) != nil {
		return window{}
	}
	return w
}

func (o *outputLog) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail, o.total = append(o.tail, data...), o.total+int64(len(data))
	if len(o.tail) > 2*maxWindow {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-maxWindow:]...)
	}
	return len(data), nil
}

// takeEvents also logs the lines that a build prints, which come as events. They must have been masked.
func (o *outputLog) takeEvents(ctx context.Context) context.Context {
	return event.WithProgress(ctx, func(e event.Event) {
		if e.Step == "output" {
			_, _ = o.Write([]byte(strings.ToValidUTF8(e.Message, "\uFFFD") + "\n")) // It takes everything.
		}
		event.Emit(ctx, e)
	})
}

func (o *outputLog) window() window {
	o.mu.Lock()
	defer o.mu.Unlock()
	text := o.tail[max(len(o.tail)-maxWindow, 0):]
	for len(text) > 0 && !utf8.RuneStart(text[0]) {
		text = text[1:]
	}
	return window{Offset: o.total - int64(len(text)), Text: string(text)}
}

// share returns when the job has ended. The job does not depend on it, so what fails is only tried again.
func (o *outputLog) share(ctx context.Context, ended <-chan struct{}) {
	var saved, uploaded int64
	var lastUpload time.Time
	for over := false; !over; {
		select {
		case <-ended:
			over = true
		case <-time.After(PollEvery):
		}
		w := o.window()
		w.Ended = over
		// Of a job that ends at once, the result is soon enough.
		if over && (saved > 0 || o.resumed) || !over && w.end() > saved {
			data, _ := json.Marshal(w) // It always encodes.
			// A reader passes over a file that is half written, so it need be neither atomic nor durable.
			_ = os.WriteFile(o.jobs.Ledger.Path(o.entry.Key, layout.JobOutput), data, 0o600)
			saved = w.end()
		}
		if (over || w.end() > uploaded && time.Since(lastUpload) >= uploadEvery) && o.isFollowed() {
			if o.upload(ctx, w) == nil {
				uploaded = w.end()
			}
			lastUpload = time.Now()
		}
	}
}

// IsFollowed reports whether the machine that sent the job has asked for its output lately.
func (r *Run) IsFollowed() bool { return r.output.isFollowed() }

func (o *outputLog) isFollowed() bool {
	if o.entry.Side != ledger.Received {
		return false
	}
	now, _ := o.jobs.Ledger.Get(o.entry.Key) // Without it, only the job's own letter can ask.
	if !time.Now().Before(now.FollowedUntil) && (!o.entry.Order().Follow || time.Since(o.began) >= followLease) {
		return false
	}
	members, err := o.jobs.peers.Roster()
	return err == nil && !members.IsRevoked(o.entry.Signer) && o.key() != nil
}

// upload writes the window as a status that is signed and sealed like a receipt, and is no mail.
func (o *outputLog) upload(ctx context.Context, w window) error {
	key, err := o.jobs.self.Key()
	if err != nil {
		return err
	}
	told, err := json.Marshal(report{State: ledger.Running, Output: &w})
	if err != nil {
		return err
	}
	h := o.jobs.statusHeader(o.entry, string(ledger.Running))
	h.JobSHA256 = o.entry.Digest
	signed, err := letter.Sign(h, letter.StatusBody(h, h.Topic, told), key)
	if err != nil {
		return err
	}
	if o.visit == nil {
		visit, err := o.jobs.self.Visit(ctx, local.BriefTimeout)
		if err != nil {
			return err
		}
		o.visit = visit
	}
	err = o.visit.WriteOutput(ctx, outputName(o.entry), signed, o.key())
	if err != nil {
		o.visit = nil // One that has met an outage makes no further request.
	}
	return err
}
