package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// waveList names the jobs of one wave. It lies among its sender's receipts, and later waves have only its digest,
// since a thousand letters that each named a thousand jobs would be too large.
type waveList struct {
	content []byte
	// condition is how a later job waits for the wave, but for its Need.
	condition condition
}

func listWave(jobs []earlierJob, keepUntil, secret string) waveList {
	slices.SortFunc(jobs, func(a, b earlierJob) int { return strings.Compare(a.Machine, b.Machine) })
	content, _ := json.Marshal(jobs) // They are plain data.
	return waveList{content, condition{Wave: mailbox.Digest(content), KeepUntil: keepUntil, secret: secret}}
}

// linkWaves gives a [mail.Batch.Link] that makes each wave wait for all before it.
func linkWaves(waves []Wave) func(signed []mailbox.Outgoing, next []*mail.Draft) error {
	var conditions []condition
	return func(signed []mailbox.Outgoing, next []*mail.Draft) error {
		var jobs []earlierJob
		for _, o := range signed {
			jobs = append(jobs, earlierJob{Machine: o.Header.To[0], Key: o.Header.Job.ToKey, Digest: mailbox.Digest(o.Signed)})
		}
		c := listWave(jobs, signed[0].Header.LastDayKept(), signed[0].ReceiptSecret).condition
		c.Need = waves[len(conditions)].Need
		conditions = append(conditions, c)
		for _, d := range next {
			if err := addConditions(d.Job, conditions); err != nil {
				return err
			}
		}
		return nil
	}
}

// byWave takes the jobs of one rollout, and gives the first wave first.
func byWave(jobs []*ledger.Entry) [][]*ledger.Entry {
	waves := lists.GroupBy(jobs, func(e *ledger.Entry) int { return e.Order().Wave })
	slices.SortFunc(waves, func(a, b []*ledger.Entry) int { return a[0].Order().Wave - b[0].Order().Wave })
	return waves
}

// wantedLists gives those that a job which this machine has sent may still ask for. They follow from the ledger, so none is stored.
func wantedLists(jobs []*ledger.Entry) (wanted []waveList) {
	var sent []*ledger.Entry
	for _, e := range jobs {
		if e.Side == ledger.Sent && e.Order().Wave > 0 {
			sent = append(sent, e)
		}
	}
	for _, rollout := range lists.GroupBy(sent, func(e *ledger.Entry) string { return e.Order().Group }) {
		isAwaited := false
		for _, wave := range slices.Backward(byWave(rollout)) {
			if isAwaited {
				wanted = append(wanted, listWave(earlierJobsOf(wave), wave[0].Letter.LastDayKept(), wave[0].ReceiptSecret))
			}
			isAwaited = isAwaited || slices.ContainsFunc(wave, isUnstarted)
		}
	}
	return wanted
}

func isUnstarted(e *ledger.Entry) bool { return e.State == ledger.Queued || e.State == ledger.Pending }

// listWaves leaves the lists of a rollout that has just been sent. Each cycle leaves those that are missing.
func (s *Sent) listWaves(ctx context.Context, group string) error {
	book, _, err := s.Ledger.Read()
	if err != nil {
		return err
	}
	visit, err := s.self.BriefVisit(ctx)()
	if err != nil {
		return err
	}
	return leaveLists(ctx, visit, wantedLists(slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool { return e.Order().Group != group })), nil)
}

// leaveLists uploads those that are not there whole.
func leaveLists(ctx context.Context, visit *mailbox.Visit, wanted []waveList, there map[string]remote.File) error {
	missing := slices.DeleteFunc(wanted, func(l waveList) bool {
		file, listed := there[l.condition.listName()]
		return listed && (file.Size < 0 || file.Size == sealing.Size(int64(len(l.content))))
	})
	return parallel.Each(visit.Parallel(), missing, func(_ int, l waveList) error {
		key, err := sealing.ParseKey(l.condition.secret)
		if err != nil {
			return err
		}
		return visit.WriteOutput(ctx, l.condition.listName(), l.content, key.PublicKey)
	})
}

// fetchList reads the jobs of a wave from their sender's folder.
func fetchList(ctx context.Context, visit *mailbox.Visit, sender string, c condition) (jobs []earlierJob, err error) {
	content, err := c.open(ctx, visit, sender, c.listName())
	if err != nil {
		return nil, err
	}
	if mailbox.Digest(content) != c.Wave {
		return nil, errors.New("it is not the one that the job names")
	}
	if DecodeStrictly(content, &jobs) != nil || len(jobs) < c.Need || !c.areWellFormed(jobs) {
		return nil, errors.New("it does not name enough jobs")
	}
	return jobs, nil
}
