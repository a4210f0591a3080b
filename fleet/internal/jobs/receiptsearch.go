package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

const searchFormat statefile.Format[receiptSearch] = 1

const (
	// maxUnlisted is how many of one machine's receipts are asked for by name. For more, one listing says which are there.
	maxUnlisted = 2
	// foldersAtOnce is how many are looked into before the search asks whether the job could still start in this cycle.
	foldersAtOnce = 8
	// fewFolders are all looked into even if it cannot, so that a failure shows at once.
	fewFolders = 32
)

// receiptSearch is how far the search for one waiting job's receipts has come. All of it can be found again.
type receiptSearch struct {
	Looks mailbox.Looks `json:"looks,omitempty"`
	// Flaws says, by digest, why the receipt that was last found does not count. Not every cycle looks at it again.
	Flaws map[string]string `json:"flaws,omitempty"`
	// Waves has the jobs of each earlier wave, by the digest of its list, and Verdicts what is known of each job, by its own.
	Waves    map[string][]earlierJob `json:"waves,omitempty"`
	Verdicts map[string]seenVerdict  `json:"verdicts,omitempty"`
}

func (r *Receipts) searchOf(e ledger.Entry) receiptSearch {
	s := receiptSearch{Flaws: map[string]string{}, Waves: map[string][]earlierJob{}, Verdicts: map[string]seenVerdict{}}
	saved, _, _ := searchFormat.Load(r.jobs.Ledger.Path(e.Key, layout.JobLooks))
	s.Looks = saved.Looks
	maps.Copy(s.Flaws, saved.Flaws)
	maps.Copy(s.Waves, saved.Waves)
	maps.Copy(s.Verdicts, saved.Verdicts)
	return s
}

// firstFlaw is empty if what is missing is merely not there.
func (s receiptSearch) firstFlaw(known peers.View, found evidence) string {
	if found.unlisted != nil && s.Flaws[found.unlisted.Wave] != "" {
		return "the one in its folder does not count, since " + s.Flaws[found.unlisted.Wave]
	}
	for _, job := range found.missing {
		if known.Roster.IsRevoked(job.Key) {
			return fmt.Sprintf("none from %s can count, since its key is revoked", job.Machine)
		}
		if flaw := s.Flaws[job.Digest]; flaw != "" {
			return fmt.Sprintf("the one in the folder of %s does not count, since %s", job.Machine, flaw)
		}
	}
	return ""
}

// searcher is one job's search during one visit. Its methods fail only in an outage.
type searcher struct {
	receiptSearch
	receipts *Receipts
	known    peers.View
	job      ledger.Entry
	visit    *mailbox.Visit
	// mu guards the maps, since folders are read at once.
	mu sync.Mutex
}

func (r *Receipts) searcherFor(known peers.View, e ledger.Entry) *searcher {
	return &searcher{receiptSearch: r.searchOf(e), receipts: r, known: known, job: e}
}

func (s *searcher) evidence() evidence { return s.receipts.weigh(s.known, s.job, s.receiptSearch) }

func (s *searcher) save() error {
	return searchFormat.Save(s.receipts.jobs.Ledger.Path(s.job.Key, layout.JobLooks), s.receiptSearch)
}

// search looks into the folders that are due, one wave after another, and keeps each receipt that counts.
func (s *searcher) search(ctx context.Context, visit local.LazyVisit) (found evidence, err error) {
	found = s.evidence()
	if !errors.As(found.obstacle(), new(unmet)) {
		return found, nil
	}
	s.visit, err = visit()
	if err != nil {
		return found, err
	}
	tried := make(map[string]bool)
	for err == nil && errors.As(found.obstacle(), new(unmet)) && !tried[found.next()] {
		tried[found.next()] = true
		if found.unlisted != nil {
			err = s.fetchList(ctx, *found.unlisted)
		} else {
			err = s.lookForMissing(ctx, found)
		}
		found = s.evidence()
	}
	return found, errors.Join(err, s.save())
}

// next names what a search would look for.
func (found evidence) next() string {
	if found.unlisted != nil {
		return found.unlisted.listName()
	}
	return found.missing[0].of.Wave
}

func (s *searcher) fetchList(ctx context.Context, c condition) error {
	jobs, err := fetchList(ctx, s.visit, s.job.Letter.From, c)
	if err == nil {
		s.Waves[c.Wave] = jobs
	}
	return s.note(ctx, c.Wave, err)
}

// lookForMissing stops once more are missing than the job can do without, so waiting for a large wave or group
// costs little in each cycle. Those that have waited longest for a look come first, so a failure is found in the end.
func (s *searcher) lookForMissing(ctx context.Context, found evidence) (err error) {
	machines := machinesOf(found.missing)
	due := s.Looks.Due(s.visit, machines)
	if self := s.known.Self.Name; slices.Contains(machines, self) && !slices.Contains(due, self) {
		due = append(due, self)
	}
	slices.SortStableFunc(due, func(a, b string) int { return cmp.Compare(s.Looks[a].Turn, s.Looks[b].Turn) })
	var looked []string
	lacking := 0
	for some := range slices.Chunk(due, foldersAtOnce) {
		var count int
		count, err = s.fetchAll(ctx, slices.DeleteFunc(slices.Clone(found.missing), func(job awaited) bool { return !slices.Contains(some, job.Machine) }))
		if err != nil {
			return err
		}
		looked, lacking = append(looked, some...), lacking+count
		if lacking > found.slack && len(due) > fewFolders {
			break
		}
	}
	s.Looks = s.Looks.After(s.visit, machines, looked)
	return nil
}

// lookAtSpare is the last look before a job starts that does not need all of a wave, since one of the others may have failed.
func (s *searcher) lookAtSpare(ctx context.Context, visit *mailbox.Visit) error {
	spare := s.evidence().spare
	if len(spare) == 0 {
		return nil
	}
	s.visit = visit
	_, err := s.fetchAll(ctx, spare)
	if err := errors.Join(err, s.save()); err != nil {
		return err
	}
	return s.evidence().obstacle()
}

// fetchAll counts the jobs of which it found no receipt that counts.
func (s *searcher) fetchAll(ctx context.Context, jobs []awaited) (lacking int, err error) {
	lacking = len(jobs)
	jobs = slices.DeleteFunc(jobs, func(job awaited) bool { return s.known.Roster.IsRevoked(job.Key) })
	err = parallel.Each(s.visit.Parallel(), lists.GroupBy(jobs, func(job awaited) string { return job.Machine }), func(_ int, theirs []awaited) error {
		isAbsent, err := s.absentAmong(ctx, theirs)
		for i := 0; i < len(theirs) && err == nil; i++ {
			fetchErr := remote.ErrNotFound
			if !isAbsent(theirs[i]) {
				fetchErr = s.fetch(ctx, theirs[i])
			}
			s.mu.Lock()
			if fetchErr == nil {
				lacking--
			}
			err = s.note(ctx, theirs[i].Digest, fetchErr)
			s.mu.Unlock()
		}
		return err
	})
	return lacking, err
}

// absentAmong takes jobs of one machine, and lists its receipts if that saves requests.
func (s *searcher) absentAmong(ctx context.Context, jobs []awaited) (func(awaited) bool, error) {
	unknown := func(awaited) bool { return false }
	if len(jobs) <= maxUnlisted {
		return unknown, nil
	}
	there, err := s.visit.Receipts(ctx, jobs[0].Machine)
	if remote.IsOutage(err) {
		return nil, err
	}
	if err != nil {
		return unknown, nil //nolint:nilerr // Each is then asked for by name.
	}
	files := there.ByName()
	return func(job awaited) bool {
		_, listed := files[job.of.receiptName(job.earlierJob)]
		return !listed
	}, nil
}

// note records how a read has ended, and passes on an outage.
func (s *searcher) note(ctx context.Context, digest string, err error) error {
	switch {
	case err == nil || errors.Is(err, remote.ErrNotFound):
		delete(s.Flaws, digest)
	case remote.IsOutage(err) || ctx.Err() != nil:
		return err
	default:
		s.Flaws[digest] = s.receipts.jobs.self.Describe(err).Message
	}
	return nil
}

func (s *searcher) fetch(ctx context.Context, job awaited) error {
	signed, err := job.of.open(ctx, s.visit, job.Machine, job.of.receiptName(job.earlierJob))
	if err != nil {
		return err
	}
	if job.of.Wave == "" {
		if _, err := checkReceipt(s.known, job.earlierJob, signed); err != nil {
			return err
		}
		return statefile.Write(s.receipts.copyPath(s.job, job.earlierJob), signed)
	}
	seen, err := checkVerdict(s.known, job.earlierJob, signed)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.Verdicts[job.Digest] = seen
	}
	return err
}
