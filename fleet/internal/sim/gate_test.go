//go:build unix

package sim

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

func isVerdict(name string) bool { return strings.HasSuffix(name, ".verdict") }

func verdictPath(job signedLetter) string {
	return job.To[0] + "/receipts/" + mailbox.VerdictName(job.LastDayKept(), mailbox.Digest(job.signed))
}

// looks has what the drive last answered one process about each verdict file, or nil if it said that there is none.
// A listed folder is in it too, for all the files that the listing lacked.
type looks map[string]*version

func (l looks) note(name string, file *version) {
	switch {
	case !isVerdict(name):
	case file == nil:
		l[name] = nil
	default:
		l[name] = new(*file)
	}
}

func (l looks) noteListing(dir string, files []version) {
	if path.Base(dir) != "receipts" {
		return
	}
	for name := range l {
		if parent(name) == dir {
			l[name] = nil
		}
	}
	l[dir] = nil
	for _, file := range files {
		l.note(file.path, &file)
	}
}

func (l looks) last(name string) (file *version, looked bool) {
	file, asked := l[name]
	_, listed := l[parent(name)]
	return file, asked || listed
}

func (m *machine) noteRead(file version) {
	if isVerdict(file.path) {
		m.verdictsRead = append(m.verdictsRead, file)
	}
}

// checkVerdictStays is for a file that a machine overwrites or removes. No seed lasts until a verdict's date.
func (r writeRules) checkVerdictStays(p *process, old version, how string) {
	if !isVerdict(old.path) || old.half || old.author == forgerName {
		return
	}
	// An upload whose answer is lost is tried again, and two copies of a machine can each find no verdict before both write one.
	seen, looked := p.looks.last(old.path)
	foundNone := looked && (seen == nil || seen.half || seen.author == forgerName)
	if foundNone && (old.uploader == p.name || !r.isAlone(p.machine.name)) {
		return
	}
	r.w.violated("%s %s the verdict %s", p.name, how, old.path)
}

// word is what a file says of a job.
type word int

const (
	saysNothing word = iota
	saysProven
	saysFailed
)

// gate checks the start of a deploy against the truth about the earlier waves, and what the drive has shown of it.
type gate struct {
	w *world
	p *process
	r *rollout
}

func (g gate) checkStart(id string) {
	w, m := g.w, g.p.machine
	w.reached[deployStarted]++
	if g.r.deploys[m.name] != nil {
		w.violated("%s was deployed twice on %s", g.r.name, m.name)
	}
	if w.usesRoster {
		w.roster.checkStart(m, id)
	}
	job, wave := w.secrecy.letters[id], g.r.waveOf(m.name)
	if job.Job.Wave != wave {
		w.violated("%s is in wave %d of %s, whose waves should be %v", m.name, job.Job.Wave, g.r.name, g.r.waves())
		return
	}
	if wave == 1 {
		return
	}
	w.reached[laterWaveStarted]++
	if wave > 2 {
		w.reached[thirdWaveStarted]++
	}
	key, err := sealing.ParseKey(job.Job.AfterKeys[0])
	testkit.Must(w.t, err)
	for _, earlier := range g.r.waves()[:wave-1] {
		g.checkWave(earlier, key)
	}
}

func (g gate) checkWave(wave []string, key *sealing.Key) {
	w, m := g.w, g.p.machine
	proven, vouched := 0, 0
	for _, name := range wave {
		job, mailed := w.rollouts.letterOf(g.r, name)
		if !mailed {
			continue
		}
		isProven := g.r.deploys[name].isProven(w.now)
		if isProven {
			proven++
		}
		// A machine that is restored after its verdict was deleted may leave another, which a reader of the first need not see.
		hasRead := slices.ContainsFunc(m.verdictsRead, func(file version) bool { return wordOf(file, job, key) == saysProven })
		switch {
		case !isProven || !hasRead:
			g.checkNoFailure(job, key)
		case !m.learnt.isRevoked(job.Job.ToKey):
			vouched++
		}
	}
	switch need := g.r.needOf(wave); {
	case proven < need:
		w.violated("%s started %s, though only %d of %v are proven, and it needs %d", m.name, g.r.name, proven, wave, need)
	case vouched < need:
		w.violated("%s started %s, though it has read verdicts that count of only %d of %v, and it needs %d", m.name, g.r.name, vouched, wave, need)
	case proven < len(wave):
		w.reached[startedWithoutAll]++
	}
}

// checkNoFailure excuses only a failure that this very process has looked for, and been told is not there.
func (g gate) checkNoFailure(job signedLetter, key *sealing.Key) {
	w, m, name := g.w, g.p.machine, verdictPath(job)
	if len(m.learnt.revocationsOf(job.Job.ToKey)) > 0 {
		return // Its word does not count.
	}
	isFailure := func(file version) bool { return wordOf(file, job, key) == saysFailed }
	seen, looked := g.p.looks.last(name)
	switch {
	case !slices.ContainsFunc(w.drive.versions, isFailure):
	case looked && seen == nil:
		w.reached[failureHidden]++
	case looked && isFailure(*seen) || slices.ContainsFunc(w.drive.present(parent(name)), isFailure):
		w.violated("%s started %s, though the failure of %s lay readable in %s", m.name, g.r.name, job.To[0], name)
	}
}

// wordOf goes by the letter's topic, which the product's own check does not read.
func wordOf(file version, job signedLetter, key *sealing.Key) word {
	var signed bytes.Buffer
	if !isVerdict(file.path) || file.path != verdictPath(job) || key.Open(&signed, bytes.NewReader(file.data)) != nil {
		return saysNothing
	}
	switch l := letter.Parse("", signed.Bytes()); {
	case l.Form != letter.Signed || l.Signer != job.Job.ToKey || l.JobSHA256 != mailbox.Digest(job.signed) || strings.HasPrefix(l.Topic, "succeeded"):
		return saysNothing
	case strings.HasPrefix(l.Topic, "proven"):
		return saysProven
	}
	return saysFailed
}
