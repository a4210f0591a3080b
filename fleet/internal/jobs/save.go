package jobs

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// savesAtOnce lets the disk flush small files together, and does not swamp a link with large ones.
const savesAtOnce = 4

// Save puts the files that a job made in dir, and gives their paths. Of a group it saves those of the jobs
// that have ended, in a folder for each machine, and goes on if one fails. It never overwrites.
func (j *Jobs) Save(ctx context.Context, ref, dir string) (saved []string, err error) {
	_, what, err := j.lookUp(ref)
	if err != nil {
		return nil, err
	}
	if what.group == nil && !what.jobs[0].State.Final() {
		return nil, fault.New(fault.NotFound, "job %s has not ended, and has no files yet", what.id).Fix("Wait for it with --wait.")
	}
	ended := slices.DeleteFunc(slices.Clone(what.jobs), func(e *ledger.Entry) bool { return !e.State.Final() })
	s := saver{j, sync.OnceValues(func() (statusesByID, error) { return findStatuses(j.self.Box, ended) })}
	if what.group == nil {
		return s.saveOne(ctx, *ended[0], dir)
	}
	return s.saveEach(ctx, ended, dir)
}

// saver saves the files of jobs that have ended.
type saver struct {
	jobs *Jobs
	// statuses reads history once for them all.
	statuses func() (statusesByID, error)
}

// statusesByID has the letters that have the id of a job's final status.
type statusesByID map[string][]mailbox.Record

func findStatuses(box *mailbox.Box, jobs []*ledger.Entry) (statusesByID, error) {
	var ids []string
	for _, e := range jobs {
		ids = append(ids, e.StatusID)
	}
	records, err := box.History(mailbox.Search{IDs: ids})
	byID := make(statusesByID)
	for _, r := range records {
		byID[r.Header().ID] = append(byID[r.Header().ID], r)
	}
	return byID, err
}

// finalStatus is [statusesByID.of] for one job.
func finalStatus(box *mailbox.Box, e ledger.Entry) (mailbox.Record, error) {
	statuses, err := findStatuses(box, []*ledger.Entry{&e})
	if err != nil {
		return mailbox.Record{}, err
	}
	return statuses.of(e)
}

// of finds the letter that carries a mailed job's files. Its id alone would not do: anyone can copy that.
func (s statusesByID) of(e ledger.Entry) (mailbox.Record, error) {
	for _, r := range s[e.StatusID] {
		if e.Side == ledger.Received && r.Sent != nil || e.Side == ledger.Sent && r.Received != nil && r.Received.Key == mailbox.SignedKey(e.Letter.Job.ToKey, e.StatusID) {
			return r, nil
		}
	}
	return mailbox.Record{}, fault.New(fault.NotFound, "the status that has the files of job %s is not on this machine", e.Letter.ID).Fix("Send the job again.")
}

func (s saver) saveEach(ctx context.Context, jobs []*ledger.Entry, dir string) ([]string, error) {
	saved := make([][]string, len(jobs))
	var outage atomic.Bool
	err := parallel.Each(savesAtOnce, jobs, func(i int, e *ledger.Entry) error {
		if outage.Load() || ctx.Err() != nil {
			return ctx.Err()
		}
		paths, err := s.saveOne(ctx, *e, filepath.Join(dir, e.Letter.To[0]))
		if err != nil {
			outage.CompareAndSwap(false, remote.IsOutage(err))
			return fmt.Errorf("%s: %w", e.Letter.To[0], err)
		}
		saved[i] = paths
		return nil
	})
	return slices.Concat(saved...), err
}

func (s saver) saveOne(ctx context.Context, e ledger.Entry, dir string) (saved []string, err error) {
	j := s.jobs
	r, err := j.reportOf(e)
	if err != nil || len(r.Files) == 0 {
		return nil, err
	}
	if e.Side != ledger.Local {
		return s.saveMailed(ctx, e, dir)
	}
	sources, err := sourcesIn(j.Ledger.Path(e.Key, layout.JobOut), r.Files)
	if err != nil {
		return nil, err
	}
	defer mail.CloseSources(sources)
	folder, err := j.mail.Files.SaveFolder(dir, r.Files)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	for _, name := range r.Files {
		saved = append(saved, filepath.Join(folder.Name(), name))
	}
	return saved, copySources(ctx, sources, folder)
}

func (s saver) saveMailed(ctx context.Context, e ledger.Entry, dir string) ([]string, error) {
	statuses, err := s.statuses()
	if err != nil {
		return nil, err
	}
	status, err := statuses.of(e)
	if err != nil {
		return nil, err
	}
	return s.jobs.mail.SaveRecord(ctx, status, dir)
}
