package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// usualLife is how long a job may wait to start, after those that it waits for could have.
const usualLife = 24 * time.Hour

// Dispatch says where and when a job is to run.
type Dispatch struct {
	// To is a selector. It is empty for this machine, where the job runs at once and needs no grant.
	// Anything but one plain name makes a group.
	To string
	// Any runs the job on only one of those machines. An empty To then means all.
	Any bool
	Rollout
	// After names the jobs or groups that must succeed first.
	After []string
	// Until is when the job may no longer start. The default is in 24 hours.
	Until string
	// DryRun sends nothing, and gives a job that has only its Preview.
	DryRun bool
	// Previewed, if set, is the fingerprint of a dry run. Nothing is sent unless all that it covers is as it was.
	Previewed string
	// Watch is for another machine's final status, or for a detached job. If the context ends meanwhile,
	// the job is cancelled, unless KeepGoing is set.
	Watch
	KeepGoing bool
	// Detach runs a job for this machine in a process that outlives this one. The
	// program's main must then begin with fleet.RunChild.
	Detach       bool
	AllowSecrets bool
}

// IsForSeveral reports whether the machines are chosen by a selector.
func (d Dispatch) IsForSeveral() bool {
	return d.Any || d.isAsked() || d.To != "" && !peers.IsOneName(d.To)
}

// Preview is what a dry run gives.
type Preview struct {
	// Machines would get the job. For any one of them, they are in the order in which they would be tried.
	Machines []string         `json:"machines"`
	LeftOut  []ledger.LeftOut `json:"left_out"`
	Waves    []Wave           `json:"waves,omitempty"`
	// Commit is for the job's kind to fill in.
	Commit string `json:"commit,omitempty"`
	// Fingerprint covers the machines, their keys and waves, and what is asked of each.
	Fingerprint string   `json:"-"`
	Why         string   `json:"why,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

// submission is one request on its way to becoming jobs.
type submission struct {
	Dispatch
	jobs  *Jobs
	order Order
	known peers.View

	inputs     inputs
	conditions []condition
	// notBefore is the latest that a job which it waits for may start.
	notBefore time.Time
	machines  []string
	// waves has the same machines, in a rollout, and need is the percentage of each that must be proven.
	waves    []Wave
	need     int
	leftOut  []ledger.LeftOut
	warnings []string
}

// Submit runs a job here or mails it, to one machine or to several.
func (j *Jobs) Submit(ctx context.Context, d Dispatch, o Order, attach []string) (Job, error) {
	s := &submission{Dispatch: d, jobs: j, order: o, inputs: inputs{Attach: attach}}
	if err := s.checkFlags(); err != nil {
		return Job{}, err
	}
	for _, step := range []func(context.Context) error{s.findEarlier, s.findTargets, s.prepare} {
		if err := step(ctx); err != nil {
			return Job{}, err
		}
	}
	switch {
	case d.Previewed != "" && d.Previewed != s.fingerprint():
		return Job{}, fault.New(fault.Stale, "the plan is stale: its machines, their waves or their rollbacks have changed").Fix("Nothing was sent. Plan again.")
	case d.DryRun:
		sources, err := j.mail.Files.Sources(s.inputs.Attach, true) // It only sees that they are there.
		mail.CloseSources(sources)
		return Job{Preview: s.preview()}, err
	case s.isLocal():
		return s.runLocally(ctx)
	}
	return s.send(ctx)
}

// checkFlags comes before any request.
func (s *submission) checkFlags() error {
	if s.Proven && s.Wait <= 0 {
		return fault.New(fault.BadInput, "--proven needs --wait").Fix("Say how long to wait, with time for the probation, as in --wait 2h.")
	}
	_, expiryErr := s.expiry()
	_, _, amountErr := s.amounts()
	return fault.Join(expiryErr, amountErr)
}

func (s *submission) fingerprint() string {
	var jobs []string
	for _, machine := range s.machines {
		args, _ := json.Marshal(s.orderFor(machine)) // Sending reports an order that cannot be written.
		jobs = append(jobs, machine, s.known.Trust(machine).Fingerprint, string(args))
	}
	var sizes []int
	for _, wave := range s.waves {
		sizes = append(sizes, len(wave.Machines))
	}
	return mailbox.Digest(fmt.Appendf(nil, "%q %q %v %d %q %q", s.order.Profile().Kind, jobs, sizes, s.need, s.Until, s.After))[:24]
}

func (s *submission) isLocal() bool { return !s.Any && !s.isAsked() && s.jobs.self.Is(s.To) }

func (s *submission) prepare(ctx context.Context) error {
	tailored, ok := s.order.(Tailored)
	if !ok {
		return nil
	}
	attach, warnings, err := tailored.Prepare(ctx, s.machines)
	s.inputs.Attach, s.warnings = slices.Concat(s.inputs.Attach, attach), append(s.warnings, warnings...)
	return err
}

func (s *submission) orderFor(machine string) Order {
	if tailored, ok := s.order.(Tailored); ok {
		return tailored.For(machine)
	}
	return s.order
}

func (s *submission) preview() *Preview {
	p := &Preview{Machines: s.machines, LeftOut: append([]ledger.LeftOut{}, s.leftOut...), Waves: s.waves, Fingerprint: s.fingerprint(), Warnings: s.warnings}
	if s.Any {
		p.Why = s.choices()[0].Why
	}
	return p
}

func (s *submission) expiry() (time.Time, error) {
	now := time.Now()
	if s.Until == "" {
		return now.Add(min(max(s.notBefore.Sub(now), 0)+usualLife, ledger.LongestLife)), nil
	}
	expires, err := until.Parse(s.Until, now)
	if err == nil && expires.Sub(now) > ledger.LongestLife {
		err = fault.New(fault.BadInput, "a job lives at most 30 days").Fix("Give --until an earlier time.")
	}
	return expires, err
}

// headers gives the job for each of these machines. All have the same dates, but that each wave has its own expiry.
func (s *submission) headers(machines []string) (headers []letter.Header, err error) {
	expires, err := s.expiry()
	if err != nil {
		return nil, err
	}
	waves := s.waves
	if waves == nil {
		waves = []Wave{{Machines: machines, Expires: expires}}
	}
	now := time.Now().UTC()
	for _, wave := range waves {
		for _, machine := range wave.Machines {
			h, err := newHeader(s.jobs, machine, s.orderFor(machine), wave.Expires)
			if err == nil && wave.Number <= 1 { // Later waves wait for the first.
				err = addConditions(h.Job, s.conditions)
			}
			if err != nil {
				return nil, err
			}
			h.Created, h.Job.Wave = now, wave.Number
			headers = append(headers, h)
		}
	}
	return headers, nil
}

func newHeader(j *Jobs, to string, o Order, expires time.Time) (letter.Header, error) {
	args, err := json.Marshal(o)
	h := j.mail.NewHeader(letter.Job, plaintext.Cut(plaintext.Line(o.Profile().Summary), 200), expires)
	h.To, h.Job = []string{to}, &letter.Order{Kind: o.Profile().Kind, Args: letter.Arguments{RawMessage: args}}
	// To the instant, so that jobs sent within a second keep their order.
	h.Created = time.Now().UTC()
	return h, err
}

// send mails the jobs, and stays for their end if it is asked to.
func (s *submission) send(ctx context.Context) (Job, error) {
	if s.Waits() {
		// Now, and not only after the wait.
		if early := slices.Concat(leftOutWarning(s.leftOut), s.warnings); len(early) > 0 {
			event.Tell(ctx, "warning", "%s", strings.Join(early, "\n"))
		}
	}
	ref, posted, err := s.post(ctx)
	if err != nil {
		return Job{}, err
	}
	if posted.Warning != "" {
		s.warnings = append(s.warnings, posted.Warning)
	}
	job, err := s.jobs.Get(ref)
	if job.State == ledger.Queued {
		job.Note = cmp.Or(posted.Note, job.Note)
	}
	if err == nil && s.Waits() {
		job, err = s.wait(ctx, ref)
	}
	job.Warnings = append(s.warnings, job.Warnings...)
	return job, err
}

func (s *submission) wait(ctx context.Context, ref string) (Job, error) {
	job, err := s.jobs.Wait(ctx, ref, s.Watch)
	if ctx.Err() == nil || s.KeepGoing {
		return job, err
	}
	cancelled, err := s.jobs.Cancel(context.WithoutCancel(ctx), ref)
	// Output that was shown as it came is not shown again.
	cancelled.Followed = job.Followed
	for i := range min(len(job.Jobs), len(cancelled.Jobs)) {
		cancelled.Jobs[i].Followed = job.Jobs[i].Followed
	}
	return cancelled, err
}

// post gives the id of the job or of the group.
func (s *submission) post(ctx context.Context) (ref string, posted mail.Posted, err error) {
	machines := s.machines
	if s.Any {
		machines = machines[:1]
	}
	headers, err := s.headers(machines)
	if err != nil {
		return "", posted, err
	}
	receiptKey, err := sealing.NewKey()
	if err != nil {
		return "", posted, err
	}
	for _, h := range headers {
		h.Job.ToKey, h.Job.Follow = s.known.Trust(h.To[0]).Fingerprint, s.Follow != nil
	}
	switch {
	case s.Any:
		posted, err = s.postFirstTry(ctx, headers[0], receiptKey)
		return headers[0].ID, posted, err
	case s.IsForSeveral():
		ref, err = s.formGroup(headers)
	default:
		ref = headers[0].ID
	}
	if err != nil {
		return "", posted, err
	}
	inherited, err := s.inputs.inherited(s.jobs)
	if err != nil {
		return "", posted, err
	}
	defer mail.CloseSources(inherited)
	posted, err = s.jobs.Sent.post(ctx, mail.Batch{Files: s.inputs.Attach, Sources: inherited, AllowSecrets: s.AllowSecrets, Link: linkWaves(s.waves)}, headers, receiptKey)
	if err == nil && s.isAsked() && s.jobs.Sent.listWaves(ctx, ref) != nil {
		s.warnings = append(s.warnings, "Keep this machine on until `fleet sync` has worked. The rollout cannot get past its first wave before that.")
	}
	return ref, posted, err
}

// selector is one for all the machines that were asked for.
func (s *submission) selector() string {
	return strings.Join(peers.ParseSelector(slices.Concat([]string{s.To}, s.Then)...), ",")
}

// formGroup records the group before any of its jobs, so that a kill cannot leave them without it.
func (s *submission) formGroup(headers []letter.Header) (id string, err error) {
	group := &ledger.Group{ID: letter.NewID(), To: s.selector(), Expires: headers[len(headers)-1].Expires, LeftOut: s.leftOut, Need: s.need}
	var older []string
	for i, h := range headers {
		h.Job.Group = group.ID
		switch {
		case s.inputs.isEmpty():
		case s.known.Peers[h.To[0]].Descriptor.Has(descriptors.Groups):
			headers[i].ParcelID = group.ID
		default:
			older = append(older, h.To[0])
		}
	}
	if len(older) > 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("The attachments go up once more for each of %s. Upgrade Fleetpost there, and a group shares one upload.", someOf(older)))
	}
	return group.ID, s.jobs.Ledger.Update(func(book *ledger.Book) error {
		book.Groups = append(book.Groups, group)
		return nil
	})
}
