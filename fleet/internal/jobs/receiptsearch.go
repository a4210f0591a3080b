package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const searchFormat statefile.Format[receiptSearch] = 1

// maxUnlisted is how many of one machine's receipts are asked for by name. For more, one listing says which are there.
const maxUnlisted = 2

// receiptSearch is how far the search for one waiting job's receipts has come.
type receiptSearch struct {
	Looks mailbox.Looks `json:"looks,omitempty"`
	// Flaws says, by digest, why the receipt that was last found does not count. Not every cycle looks at it again.
	Flaws map[string]string `json:"flaws,omitempty"`
}

// firstFlaw is empty if the missing receipts are merely not there.
func (s receiptSearch) firstFlaw(known peers.View, missing []awaited) string {
	for _, job := range missing {
		if known.Roster.IsRevoked(job.Key) {
			return fmt.Sprintf("none from %s can count, since its key is revoked", job.Machine)
		}
		if flaw := s.Flaws[job.Digest]; flaw != "" {
			return fmt.Sprintf("the one in the folder of %s does not count, since %s", job.Machine, flaw)
		}
	}
	return ""
}

// search looks into the folders that are due, and keeps a copy of each receipt that counts.
func (r *Receipts) search(ctx context.Context, visit local.LazyVisit, known peers.View, e ledger.Entry) (receiptSearch, error) {
	path := r.jobs.Ledger.Path(e.Key, layout.JobLooks)
	before, _, _ := searchFormat.Load(path) // Without it, the turns start again.
	found := r.evidenceFor(known, e)
	if !errors.As(found.verdict(), new(unmet)) {
		return before, nil
	}
	v, err := visit()
	if err != nil {
		return before, err
	}
	machines := found.machines()
	due := before.Looks.Due(v, machines)
	after := receiptSearch{before.Looks.After(v, machines, due), make(map[string]string)}
	byMachine := make(map[string][]awaited)
	for _, job := range found.missing {
		switch {
		case known.Roster.IsRevoked(job.Key):
		case job.Machine == known.Self.Name || slices.Contains(due, job.Machine):
			byMachine[job.Machine] = append(byMachine[job.Machine], job)
		case before.Flaws[job.Digest] != "":
			after.Flaws[job.Digest] = before.Flaws[job.Digest]
		}
	}
	flaws := make([]map[string]string, len(machines))
	err = parallel.Each(v.Parallel(), machines, func(i int, machine string) (err error) {
		flaws[i], err = r.fetchAll(ctx, v, known, e, byMachine[machine])
		return err
	})
	if err != nil {
		return before, err
	}
	for _, some := range flaws {
		maps.Copy(after.Flaws, some)
	}
	return after, searchFormat.Save(path, after)
}

// fetchAll takes jobs of one machine, and gives the flaws of their receipts. It fails only in an outage.
func (r *Receipts) fetchAll(ctx context.Context, v *mailbox.Visit, known peers.View, e ledger.Entry, jobs []awaited) (map[string]string, error) {
	if len(jobs) > maxUnlisted {
		there, err := v.Receipts(ctx, jobs[0].Machine)
		if remote.IsOutage(err) {
			return nil, err
		}
		if err == nil {
			files := there.ByName()
			jobs = slices.DeleteFunc(jobs, func(job awaited) bool {
				_, listed := files[job.of.receiptName(job.earlierJob)]
				return !listed
			})
		}
	}
	flaws := make(map[string]string)
	for _, job := range jobs {
		switch err := r.fetch(ctx, v, known, e, job); {
		case remote.IsOutage(err) || ctx.Err() != nil:
			return nil, err
		case err != nil && !errors.Is(err, remote.ErrNotFound):
			flaws[job.Digest] = r.jobs.self.Describe(err).Message
		}
	}
	return flaws, nil
}

func (r *Receipts) fetch(ctx context.Context, v *mailbox.Visit, known peers.View, e ledger.Entry, job awaited) error {
	key, err := sealing.ParseKey(job.of.secret)
	if err != nil {
		return errors.New("the job has no key that could open it")
	}
	signed, err := v.ReadReceipt(ctx, job.Machine, job.of.receiptName(job.earlierJob), key)
	if err != nil {
		return err
	}
	if _, err := checkReceipt(known, job.earlierJob, signed); err != nil {
		return err
	}
	return statefile.Write(r.copyPath(e, job.earlierJob), signed)
}
