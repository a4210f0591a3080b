//go:build unix

package sim

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet"
)

// shape is to how many machines a task goes.
type shape string

const (
	toOne   shape = "job"
	toGroup shape = "group"
	toAny   shape = "job for any machine"
	inWaves shape = "rollout"
)

// task is what one `fleet run` asks for, and what the model has seen of it.
type task struct {
	from              *machine
	shape             shape
	to, action, until string
	after             []*task
	// attached sends a file along. makes has the action send one back, and fails has it exit with 1.
	attached, makes, fails bool

	// name is in the arguments of all its jobs, since a command that is killed tells no id.
	name string
	// id and jobs are set once it is accepted. A task for any machine has only its first try there, and choices counts its machines.
	id      string
	jobs    []fleet.JobSummary
	choices int

	starts []start
	// signals has the statuses that its sender's SIGNAL.md has shown.
	signals []string
}

var taskName = regexp.MustCompile(`arg-\d+-`)

func (t *task) note() string {
	note := t.name
	if t.makes {
		note += "makes"
	}
	if t.fails {
		note += "fails"
	}
	return note
}

func (t *task) command() string {
	text := fmt.Sprintf("run %s %s note=%s --until %s", t.to, t.action, t.note(), t.until)
	if t.shape == toAny {
		text += " --any"
	}
	for _, earlier := range t.after {
		text += " --after " + earlier.id
	}
	if t.attached {
		text += " --attach input"
	}
	return text
}

// canSucceed reports whether its action exits with 0.
func (t *task) canSucceed() bool { return !t.fails && t.action != "crash" }

// tasks has all that users have set about running, oldest first.
type tasks struct {
	w   *world
	all []*task
}

// named gives the task whose name is in a text, or nil.
func (ts *tasks) named(text string) *task {
	name := taskName.FindString(text)
	if i := slices.IndexFunc(ts.all, func(t *task) bool { return t.name == name }); i >= 0 {
		return ts.all[i]
	}
	return nil
}

// acceptedAt gives the tasks whose ids a machine's user knows.
func (ts *tasks) acceptedAt(m *machine) []*task {
	return slices.DeleteFunc(slices.Clone(ts.all), func(t *task) bool { return t.from != m || t.id == "" })
}

func (ts *tasks) submit(t *task) *process {
	w, m := ts.w, t.from
	t.name, ts.all = fmt.Sprintf("arg-%d-", w.started), append(ts.all, t)
	r := fleet.ActionRequest{Dispatch: fleet.Dispatch{To: t.to, Until: t.until, Any: t.shape == toAny}, Action: t.action, Args: map[string]string{"note": t.note()}}
	for _, earlier := range t.after {
		r.After = append(r.After, earlier.id)
	}
	if t.attached {
		m.write(t.name+"/input", t.name+"\n")
		r.Attach = []string{m.path(t.name + "/input")}
	}
	barred := make(map[string]bool)
	for _, other := range w.machines {
		barred[other.name] = t.action == "spare" && w.removed[grant{other.name, m.name}]
	}
	var job fleet.Job
	p := w.start(m, t.command(), func(ctx context.Context, f *fleet.Machine) (err error) {
		job, err = f.Actions.Run(ctx, r)
		return err
	})
	p.accepted = func() {
		t.accept(job)
		w.log(p.name, "it is the %s %s", t.shape, t.id)
		for _, sent := range t.jobs {
			w.jobs, w.mustNotRun[sent.ID] = append(w.jobs, sent), barred[sent.To]
			w.secrecy.checkReport(m, delivery{sent.ID, sent.To}, *sent.Sealed, strings.Join(job.Warnings, " "))
		}
	}
	return p
}

func (t *task) accept(job fleet.Job) {
	t.id = job.ID
	for _, member := range job.Jobs {
		t.jobs = append(t.jobs, member.Summary)
	}
	if t.shape == toGroup {
		return
	}
	t.jobs = triesOf(job)[:1]
	if t.shape == toAny && !strings.Contains(t.to, ",") {
		return // Only its sender knows whom the selector matched.
	}
	t.choices = strings.Count(t.to, ",") + 1 - len(job.LeftOut)
}

// triesOf gives each try of a job for any machine as a job of its own, and any other job as it is.
func triesOf(job fleet.Job) (tries []fleet.JobSummary) {
	if len(job.Tries) == 0 {
		return []fleet.JobSummary{job.Summary}
	}
	for _, try := range job.Tries {
		s := job.Summary
		s.Sealed = new(*job.Sealed && try.Machine == job.Machine)
		s.ID, s.To, s.Machine, s.State, s.Error = try.ID, try.Machine, try.Machine, try.State, try.Error
		tries = append(tries, s)
	}
	return tries
}

// listJobs gives every job that a machine knows, with each try on its own, and every group and job for any machine as a whole.
func (ts *tasks) listJobs(f *fleet.Machine, m *machine) (jobs, wholes []fleet.JobSummary, err error) {
	listed, wholes, err := f.Jobs.All()
	for _, s := range listed {
		if t := ts.named(s.Topic); t == nil || t.shape != toAny || s.From != m.name {
			jobs = append(jobs, s)
			continue
		}
		job, err := f.Jobs.Get(s.ID)
		if err != nil {
			return nil, nil, err
		}
		jobs, wholes = append(jobs, triesOf(job)...), append(wholes, s)
	}
	return jobs, wholes, err
}
