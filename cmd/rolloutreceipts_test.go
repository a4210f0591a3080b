package cmd_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// receipts gives the paths of a machine's files with that ending.
func (f *farm) receipts(m *machine, ending string) []string {
	paths, _ := filepath.Glob(shared(f.remote, m.name, "receipts", "*."+ending)) // The pattern is well formed.
	return paths
}

// receipt is [farm.receipts] for a machine that must have just one.
func (f *farm) receipt(m *machine, ending string) string {
	f.t.Helper()
	paths := f.receipts(m, ending)
	testkit.Equal(f.t, len(paths), 1)
	return paths[0]
}

// receiptForger can write to the storage, and has a rollout's receipt key as any machine of a later wave does.
type receiptForger struct {
	t   *testing.T
	key *sealing.Key
}

func (f *farm) forgerOf(waiting fleet.Job) receiptForger {
	f.t.Helper()
	key, err := sealing.ParseKey(chainLetter(f.laptop, waiting.ID).Job.AfterKeys[0])
	testkit.Must(f.t, err)
	return receiptForger{f.t, key}
}

func (r receiptForger) read(path string) string {
	r.t.Helper()
	var plain strings.Builder
	testkit.Must(r.t, r.key.Open(&plain, strings.NewReader(testkit.ReadFile(r.t, path))))
	return plain.String()
}

func (r receiptForger) write(path, plain string) {
	r.t.Helper()
	sealer, err := r.key.Seal(strings.NewReader(plain))
	testkit.Must(r.t, err)
	sealed, err := io.ReadAll(sealer)
	testkit.Must(r.t, err)
	testkit.WriteFile(r.t, path, string(sealed))
}

func (r receiptForger) sign(l letter.Letter, signer *machine) string {
	r.t.Helper()
	key, err := signing.LoadOrCreate(signer.local("keys", "id_ed25519"))
	testkit.Must(r.t, err)
	signed, err := letter.Sign(l.Header, l.Body, key)
	testkit.Must(r.t, err)
	return string(signed)
}

func TestAForgedOrWithheldVerdictStartsNoWave(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "bad", "good", "w1")
	bad, good, w1 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.begin("web-1")

	// An earlier deploy was proven on bad.
	earlier := f.send("deploy --ref main --to bad --then good")
	turns(bad, good)
	oldVerdict := f.forgerOf(earlier.Jobs[1]).read(f.receipt(bad.machine, "verdict"))
	olds := append(f.receipts(bad.machine, "*"), f.receipts(good.machine, "*")...)
	ownFile := func(h *farmHost, ending string) string {
		for _, path := range f.receipts(h.machine, ending) {
			if !strings.Contains(strings.Join(olds, " "), path) {
				return path
			}
		}
		t.Fatalf("%s has no new %s", h.name, ending)
		return ""
	}

	f.commit("web-2")
	rollout := f.send("deploy --ref main --to bad,good --then w1")
	waiting, forger := rollout.Jobs[2], f.forgerOf(rollout.Jobs[2])
	good.prove("web-2")
	bad.hold("web-2")
	turns(bad)
	bad.fail("web-2")
	turns(bad)
	path := ownFile(bad, "verdict")
	genuine, goods := forger.read(path), forger.read(ownFile(good, "verdict"))
	claim := letter.Parse("", []byte(goods))
	claim.Header = letter.Parse("", []byte(genuine)).Header

	for _, c := range []struct{ content, flaw string }{
		{forger.read(ownFile(bad, "receipt")), "it does not say how the probation ended"},
		{goods, "it is not signed by the key that the job was sent to"},
		{oldVerdict, "it is not that job's"},
		{forger.sign(claim, good.machine), "it is not signed by the key that the job was sent to"},
		{strings.ReplaceAll(genuine, `"failed"`, `"proven"`), "it is not signed, or was altered"},
	} {
		forger.write(path, c.content)
		w1.wantHeld(waiting, "the one in the folder of bad does not count, since "+c.flaw)
	}
	testkit.WriteFile(t, path, "not sealed")
	w1.wantHeld(waiting, "the one in the folder of bad does not count")
	testkit.Must(t, os.Remove(path))
	w1.wantHeld(waiting, "no verdict has come from bad.")

	// Its owner puts it back.
	turns(bad, w1)
	wantJob(t, w1.jobNow(waiting), fleet.JobCancelled, fault.Halted, "on bad was not proven")
	testkit.Equal(t, w1.built(), "")
}

func TestAForgedOrWithheldListOfAWaveStartsNoWave(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "a1", "a2", "w1")
	a1, a2, w1 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.commit("web-1")
	turns(f.hosts...)
	rollout := f.send("deploy --ref main --to a1,a2 --then w1")
	waiting, forger, path := rollout.Jobs[2], f.forgerOf(rollout.Jobs[2]), f.receipt(f.laptop, "wave")
	turns(a1)

	// This list has the machine that is proven twice, in place of the one that sleeps.
	first, _, found := strings.Cut(strings.TrimPrefix(forger.read(path), "["), ",{")
	testkit.Equal(t, found, true)
	forger.write(path, "["+first+","+first+"]")
	w1.wantHeld(waiting, "it is not the one that the job names")
	testkit.Must(t, os.Remove(path))
	turns(a2)
	w1.wantHeld(waiting, "the list of an earlier wave has not come")

	f.learn(rollout) // Its sender puts it back.
	turns(w1)
	f.wantServing("web-1", "web-1", "web-1")
}

func TestAnUnreadableVerdictHoldsARolloutThatCouldSpareIt(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "a1", "a2", "w1")
	a1, a2, w1 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.commit("web-1")
	turns(f.hosts...)
	rollout := f.send("deploy --ref main --to a1,a2 --then w1 --need 50%%")
	a2.put("unbuildable", "")
	turns(a1, a2)
	path := f.receipt(a2.machine, "verdict")
	whole := testkit.ReadFile(t, path)
	testkit.WriteFile(t, path, whole[:len(whole)/2])
	w1.wantHeld(rollout.Jobs[2], "the one in the folder of a2 does not count")

	turns(a2, w1) // Its owner takes it for an upload that broke off.
	wantJob(t, w1.jobNow(rollout.Jobs[2]), fleet.JobCancelled, fault.Halted, "on a2 ended as failed")
}

func TestAFailureInAWaveThatWasThroughStopsALaterOne(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "a1", "a2", "w1", "w2")
	a1, a2, w1, w2 := f.hosts[0], f.hosts[1], f.hosts[2], f.hosts[3]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to a1,a2 --then w1 --then w2 --need 50%%")
	a1.prove("web-2")
	w2.wantHeld(rollout.Jobs[3], "no verdict has come from w1")
	w1.prove("web-2")
	a2.put("unbuildable", "")
	turns(a2, w2)
	testkit.Equal(t, w2.built(), "")
	wantJob(t, w2.jobNow(rollout.Jobs[3]), fleet.JobCancelled, fault.Halted, "on a2")
}
