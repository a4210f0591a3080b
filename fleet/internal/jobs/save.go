package jobs

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// finalStatus finds the letter that carries a mailed job's files. Its id alone would not do: anyone can copy that.
func finalStatus(box *mailbox.Box, e ledger.Entry) (mailbox.Record, error) {
	found, err := box.History(mailbox.Search{Named: e.StatusID, Match: func(r mailbox.Record) bool {
		if e.Side == ledger.Received {
			return r.Sent != nil && r.Sent.ID == e.StatusID
		}
		return r.Received != nil && r.Received.Key == mailbox.SignedKey(e.Letter.Job.ToKey, e.StatusID)
	}})
	if err == nil && len(found) == 0 {
		err = fault.New(fault.NotFound, "the status that has the files of job %s is not on this machine", e.Letter.ID).Fix("Send the job again.")
	}
	if err != nil {
		return mailbox.Record{}, err
	}
	return found[0], nil
}

// Save puts the files that a job made in dir, and gives their paths. Of a group it saves those of the jobs
// that have ended, in a folder for each machine. It never overwrites.
func (j *Jobs) Save(ctx context.Context, ref, dir string) (saved []string, err error) {
	_, s, err := j.lookUp(ref)
	if err != nil {
		return nil, err
	}
	if s.group == nil {
		return saveOne(ctx, j, *s.jobs[0], dir)
	}
	for _, e := range s.jobs {
		if !e.State.Final() {
			continue
		}
		theirs, saveErr := saveOne(ctx, j, *e, filepath.Join(dir, e.Letter.To[0]))
		if saveErr != nil {
			err = fault.Join(err, fmt.Errorf("%s: %w", e.Letter.To[0], saveErr))
		}
		if remote.IsOutage(saveErr) || ctx.Err() != nil {
			break
		}
		saved = append(saved, theirs...)
	}
	return saved, err
}

func saveOne(ctx context.Context, j *Jobs, e ledger.Entry, dir string) (saved []string, err error) {
	r, err := j.reportOf(e)
	switch {
	case err != nil:
		return nil, err
	case !e.State.Final():
		return nil, fault.New(fault.NotFound, "job %s has not ended, and has no files yet", e.Letter.ID).Fix("Wait for it with --wait.")
	case len(r.Files) == 0:
		return nil, nil
	case e.Side != ledger.Local:
		status, err := finalStatus(j.self.Box, e)
		if err != nil {
			return nil, err
		}
		return j.mail.SaveRecord(ctx, status, dir)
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
