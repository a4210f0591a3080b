package deploy

import (
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// supersedable is an order that says what its services are to be, so that only the newest matters.
type supersedable interface {
	scope(*watcher.Watcher) watcher.Scope
}

func (o *deployOrder) scope(w *watcher.Watcher) watcher.Scope {
	return w.Touches(watcher.DeployRequest{Fingerprint: o.Plan, PlanRequest: watcher.PlanRequest{Only: o.Only}})
}

// scope is empty for a rollback that names no commit, since its outcome depends on what came before it.
func (o *rollbackOrder) scope(*watcher.Watcher) watcher.Scope {
	switch {
	case o.Ref == "":
		return watcher.Scope{}
	case o.Service == "":
		return watcher.Scope{All: true}
	}
	return watcher.Scope{Services: []string{o.Service}}
}

// takenOver gives the services for which a later request is waiting, or has overtaken this one in the mail.
// It fails if they are all that this one has, or if this one cannot be done in part.
func (r run) takenOver(w *watcher.Watcher, own watcher.Scope, inPart bool) ([]string, error) {
	if !r.Mailed() {
		return nil, nil
	}
	book, _, ledgerErr := r.deploys.jobs.Ledger.Read()
	known, knownErr := r.deploys.peers.View()
	if err := fault.Join(ledgerErr, knownErr); err != nil {
		return nil, err
	}
	var taken watcher.Scope
	for _, e := range book.Jobs {
		if e.Side == ledger.Sent || !e.Letter.Created.After(r.Entry.Letter.Created) || e.State.Final() && e.State != ledger.Succeeded {
			continue
		}
		// A deploy may fail, and would then leave in place what the rollback was to remove.
		if r.Entry.Order().Kind == "rollback" && e.Order().Kind == "deploy" && e.State != ledger.Succeeded {
			continue
		}
		theirs := r.deploys.scopeOf(w, e)
		if !own.Overlaps(theirs) || e.State == ledger.Pending && !r.deploys.jobs.CanStart(known, *e) {
			continue
		}
		taken = taken.With(theirs)
		if !inPart || taken.Covers(own) {
			return nil, fault.New(fault.Superseded, "it was superseded by job %s from %s, a later %s of the same service", e.Letter.ID, e.Letter.From, e.Order().Kind)
		}
	}
	return taken.Services, nil
}

func (d *Deploys) scopeOf(w *watcher.Watcher, e *ledger.Entry) (scope watcher.Scope) {
	o, _ := d.jobs.OrderOf(e.Letter) // One that cannot be read is refused, and supersedes nothing.
	j, is := o.(*watcherJob)
	if !is {
		return scope
	}
	if other, is := j.watcherOrder.(supersedable); is {
		scope = other.scope(w)
	}
	if e.Order().Kind == "deploy" { // The watcher may have forgotten the plan of a finished one.
		for _, release := range d.resultOf(*e).Releases {
			scope.Services = append(scope.Services, release.Service)
		}
	}
	return scope
}

// knownRollback gives the last rollback that the sender knew of: the one that the watcher had published, or one that followed at its own earlier request.
func (r run) knownRollback(published int) int {
	book, _, _ := r.deploys.jobs.Ledger.Read() // Without it, the sender is taken to know less.
	own, job := make(map[int]bool), r.Entry.Letter
	for _, e := range book.Jobs {
		if hasSwitched(*e) && e.Order().Kind == "rollback" && e.Signer == r.Entry.Signer && e.Letter.FromAgent == job.FromAgent && e.Letter.Created.Before(job.Created) {
			result := r.deploys.resultOf(*e)
			own[result.LastRollback] = own[result.LastRollback] || len(result.Releases) > 0
		}
	}
	last := published
	for own[last+1] {
		last++
	}
	return last
}
