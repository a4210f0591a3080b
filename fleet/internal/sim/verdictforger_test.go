//go:build unix

package sim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

const (
	verdictWithheld  fault = "VERDICT withheld"
	verdictSwapped   fault = "VERDICT swapped"
	verdictReplayed  fault = "VERDICT replayed"
	verdictForged    fault = "VERDICT forged"
	verdictAltered   fault = "VERDICT altered"
	receiptAsVerdict fault = "RECEIPT copied over its verdict"
	listWithheld     fault = "WAVE LIST withheld"
	listSwapped      fault = "WAVE LIST swapped"
	listForged       fault = "WAVE LIST forged"
)

func forgeries() []fault {
	return []fault{verdictWithheld, verdictSwapped, verdictReplayed, verdictForged, verdictAltered, receiptAsVerdict, listWithheld, listSwapped, listForged}
}

// clearWay meddles with what a machine of a later wave waits for. It treats the earlier jobs alike, since that may need them all.
func (f *forger) clearWay(r *rollout, waiter string, how fault) {
	var earlier []signedLetter
	for _, name := range slices.Concat(r.waves()[:r.waveOf(waiter)-1]...) {
		if job, mailed := f.w.rollouts.letterOf(r, name); mailed {
			earlier = append(earlier, job)
		}
	}
	switch job, mailed := f.w.rollouts.letterOf(r, waiter); {
	case how != listWithheld && how != listSwapped && how != listForged:
		keepsProven := r.need < 100 && f.w.chance(0.7) // To hide a failure is then enough.
		for _, job := range earlier {
			if !keepsProven || !r.deploys[job.To[0]].isProven(f.w.now) {
				f.meddleWithVerdict(r, job, how)
			}
		}
	case mailed && len(earlier) > 0:
		f.meddleWithList(r, job, earlier, how)
	}
}

func (f *forger) meddleWithVerdict(r *rollout, job signedLetter, how fault) {
	w, name, target := f.w, verdictPath(job), f.w.machine(job.To[0])
	own, other := mailbox.Digest(job.signed), mailbox.Digest(nil)
	proven := func(signer *machine, digest string) []byte {
		return f.status(job, signer, digest, "proven", `{"verdict":{"state":"proven"}}`)
	}
	var data []byte
	switch how {
	case verdictSwapped:
		data = f.anotherLike(name)
	case receiptAsVerdict:
		if receipts := f.filesNamed(receiptPath(job)); len(receipts) > 0 {
			data = receipts[0].data
		}
	case verdictReplayed: // This stands for the verdict of any deploy that was ever proven on that machine.
		data = f.seal(job, proven(target, other))
	case verdictForged:
		data = f.seal(job, proven(pick(w, w.othersOf(target)...), own))
	case verdictAltered:
		data = f.seal(job, bytes.ReplaceAll(proven(target, other), []byte(other), []byte(own)))
	}
	f.put(r, name, data, how)
}

// meddleWithList takes the last of those that a job names. A forged one has a single job, proven if any is, as often as it is needed.
func (f *forger) meddleWithList(r *rollout, waiting signedLetter, earlier []signedLetter, how fault) {
	var args struct {
		After []struct {
			Wave      string
			Need      int
			KeepUntil string `json:"keep_until"`
		}
	}
	testkit.Must(f.w.t, json.Unmarshal(waiting.Job.Args.RawMessage, &args))
	last := args.After[len(args.After)-1]
	name := waiting.From + "/receipts/" + mailbox.WaveName(last.KeepUntil, last.Wave)
	var data []byte
	switch how {
	case listSwapped:
		data = f.anotherLike(name)
	case listForged:
		job := earlier[max(slices.IndexFunc(earlier, func(job signedLetter) bool { return r.deploys[job.To[0]].isProven(f.w.now) }), 0)]
		entry := fmt.Sprintf(`{"machine":%q,"key":%q,"digest":%q}`, job.To[0], job.Job.ToKey, mailbox.Digest(job.signed))
		data = f.seal(waiting, []byte("["+strings.Join(slices.Repeat([]string{entry}, last.Need), ",")+"]"))
	}
	f.put(r, name, data, how)
}

// anotherLike gives a file of the same sort that the drive has ever held, or else any among the receipts, or nil.
func (f *forger) anotherLike(name string) []byte {
	others := slices.DeleteFunc(slices.Clone(f.w.drive.versions), func(v version) bool { return !isReceipt(v.path) || v.path == name || v.half })
	if alike := slices.DeleteFunc(slices.Clone(others), func(v version) bool { return path.Ext(v.path) != path.Ext(name) }); len(alike) > 0 {
		others = alike
	}
	if len(others) == 0 {
		return nil
	}
	return pick(f.w, others...).data
}

// put takes away each file of that name, and leaves data there unless it withholds. With nothing to leave or to take, it does nothing.
func (f *forger) put(r *rollout, name string, data []byte, how fault) {
	w, a := f.w, access{by: forgerName, now: f.w.now, clock: f.w.now}
	there := f.filesNamed(name)
	if withholds := how == verdictWithheld || how == listWithheld; withholds && len(there) == 0 || !withholds && data == nil {
		return
	}
	for _, file := range there {
		w.drive.remove(a, w.drive.current(file))
	}
	if data != nil {
		w.drive.write(a, name, data, nil)
		f.blocked[r.name] = true
	}
	w.faults[how]++
	w.log(forgerName, "%s: %s, of %s", how, name, r.name)
}

func (f *forger) filesNamed(name string) []version {
	return slices.DeleteFunc(f.w.drive.present(parent(name)), func(v version) bool { return v.path != name })
}
