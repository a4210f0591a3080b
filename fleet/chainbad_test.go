package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func chainExpire(e *ledger.Entry) { e.Letter.Expires = time.Now().Add(-time.Minute) }

// chainStatus is a status about a job, as a machine could sign it.
func chainStatus(from *machine, job ledger.Entry, digest, report string) (letter.Header, string) {
	now := time.Now().UTC()
	h := letter.Header{
		ID: letter.NewID(), Thread: job.Letter.Thread, InReplyTo: job.Letter.ID, Kind: letter.Status, From: job.Letter.To[0], To: []string{"laptop"},
		Topic: "news", Created: now, Expires: now.Add(time.Hour), JobSHA256: digest,
	}
	return h, from.sign(h, letter.StatusBody(h, "News.", []byte(report)))
}

func TestAReceiptThatIsFalseStartsNothing(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	mac := s.hire("mac")
	elder, group := s.run("builder", ""), s.run("builder,mac", `test "$ME" = mac`)
	builder.work()
	mac.work()
	failed, sibling := group.Jobs[0], group.Jobs[1]
	entry, truth := chainEntry(s.laptop, failed.ID), s.get(s.receiptOf(failed))
	signed := s.openReceipt(failed)
	mentions(t, signed, `"state": "failed"`)
	signedBy := func(m *machine, digest, report string) func() {
		_, status := chainStatus(m, entry, digest, report)
		return func() { s.plantReceipt(failed, status) }
	}
	const success = `{"state":"succeeded"}`
	next := s.run("signer", "", group)
	for _, test := range []struct {
		name  string
		plant func()
		why   string
	}{
		{"forged", signedBy(mac, entry.Digest, success), "not signed by the key that the job was sent to"},
		{"altered inside", func() {
			s.plantReceipt(failed, strings.Replace(signed, `"state": "failed"`, `"state": "succeeded"`, 1))
		}, "not signed, or was altered"},
		{"cut short", func() { s.put(s.receiptOf(failed), truth[:len(truth)-1]) }, "altered, or is sealed to another key"},
		{"another job's", func() { s.plantReceipt(failed, s.openReceipt(elder)) }, "not that job's"},
		{"another job's file", func() { s.put(s.receiptOf(failed), s.get(s.receiptOf(elder))) }, "sealed to another key"},
		{"of the same group", func() { s.put(s.receiptOf(failed), s.get(s.receiptOf(sibling))) }, "not signed by the key"},
		{"with no digest", signedBy(builder, "", success), "not that job's"},
		{"not sealed", func() { s.put(s.receiptOf(failed), signed) }, "sealed to another key"},
		{"not final", signedBy(builder, entry.Digest, `{"state":"running"}`), "does not say how the job ended"},
	} {
		t.Log(test.name)
		test.plant()
		s.holdsBack(signer, next, "the one in the folder of builder does not count", test.why)
	}
	chainEdit(signer, next.ID, chainExpire)
	ended(t, s.outcome(next, signer), fleet.JobExpired, fault.Expired, "no receipt has come from builder", "does not count")
	s.ranOn("builder", "builder", "mac")
}

func TestAReceiptFromARevokedKeyStartsNothing(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(s *chainShop, signer, mac *machine){
		"before it is fetched": func(*chainShop, *machine, *machine) {},
		"after it is fetched":  func(_ *chainShop, signer, _ *machine) { signer.work() },
		"after the wait has ended": func(s *chainShop, signer, mac *machine) {
			mac.work()
			s.takeIn(signer)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, builder, signer := chainOfTwo(t)
			mac := s.hire("mac")
			s.enrol(builder, signer, mac)
			build := s.run("builder", "")
			next := s.run("signer", "", build, s.run("mac", ""))
			builder.work()
			before(s, signer, mac)
			copied := exists(signer.Jobs.Ledger.Path(mailbox.SignedKey(s.laptop.id().Fingerprint, next.ID), "receipts/"+chainEntry(s.laptop, build.ID).Digest))
			equal(t, "the receipt was fetched", copied, name != "before it is fetched")

			s.laptop.admin().revoke("builder")
			mac.work()
			signer.work()
			s.holdsBack(signer, next, "none from builder can count", "revoked")
			_, err := s.try(chainRequest("signer", "", build))
			refused(t, err, fault.Refused, "the key of builder is revoked")

			s.laptop.sync()
			ended(t, s.outcome(next, signer), fleet.JobCancelled, fault.Halted, "the key of builder is revoked")
			s.ranOn("builder", "mac")
		})
	}
}

func TestAReceiptThatWasDeletedIsPutBack(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", chainBuild)
	patient, hasty := s.run("signer", chainListing, build), s.run("signer", "", build)
	succeeded(t, s.outcome(build, builder))
	builder.sync()
	s.remove(s.receiptOf(build))
	s.holdsBack(signer, patient, "no receipt has come from builder")

	chainEdit(signer, hasty.ID, chainExpire)
	ended(t, s.outcome(hasty, signer), fleet.JobExpired, fault.Expired, "no receipt has come from builder", "--until")
	s.signals(1)
	s.printed(s.outcome(patient, builder, signer), "./app=builder")
}

func TestAReceiptThatWasCutShortIsWrittenAgain(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", "")
	next := s.run("signer", "", build)
	builder.work()
	s.put(s.receiptOf(build), s.get(s.receiptOf(build))[:100])
	s.holdsBack(signer, next, "does not count")
	succeeded(t, s.outcome(next, builder, signer))
}

func TestAfterRefusesAJobThatCannotSucceed(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	edited := func(job fleet.Job, change func(*ledger.Entry)) fleet.Job {
		chainEdit(s.laptop, job.ID, change)
		return job
	}
	failed, old, unreceipted := s.run("builder", "exit 3"), s.run("builder", ""), s.run("builder", "")
	s.outcome(failed, builder)
	s.join("plain")
	s.laptop.sync()
	s.laptop.trust(builder, "action:*")
	theirs, err := builder.Actions.Run(t.Context(), chainRequest("laptop", ""))
	testkit.Must(t, err)
	s.laptop.work()

	for _, test := range []struct {
		after fleet.Job
		code  fault.Code
		says  string
	}{
		{fleet.Job{Summary: fleet.JobSummary{ID: letter.NewID()}}, fault.NotFound, "no job is called"},
		{failed, fault.Refused, "has ended as failed"},
		{theirs, fault.BadInput, "one that builder asked for"},
		{s.run("builder,plain", ""), fault.Refused, "left out a machine"},
		{edited(s.run("builder", ""), chainExpire), fault.Refused, "has expired"},
		{edited(s.run("builder", ""), func(e *ledger.Entry) { e.ReceiptSecret = "" }), fault.Refused, "sent by an older release"},
		{edited(unreceipted, func(e *ledger.Entry) { e.HasReceipt = false }), fault.Refused, "Upgrade Fleetpost on builder"},
		{edited(old, func(e *ledger.Entry) { e.Letter.Expires = time.Now().Add(-31 * 24 * time.Hour) }), fault.Refused, "is kept only until"},
	} {
		_, err := s.try(chainRequest("signer", "", test.after))
		refused(t, err, test.code, test.says)
	}
	for _, name := range s.files(signer.inbox("")) {
		equal(t, name+" is no mail", letter.IsLitter(name), true)
	}
}

func TestAfterAJobWhoseTargetLeavesNoReceiptIsHalted(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", "")
	next := s.run("signer", "", build)
	s.holdsBack(signer, next)
	h, status := chainStatus(builder, chainEntry(s.laptop, build.ID), "", `{"state":"succeeded"}`)
	s.laptop.plant(letter.FileName(h), status)

	equal(t, "the cycle has news", s.laptop.sync().SomethingNew, true)
	succeeded(t, s.laptop.job(build.ID))
	ended(t, s.outcome(next, signer), fleet.JobCancelled, fault.Halted, "builder left no receipt", "Upgrade Fleetpost on builder")
	s.ranOn()
}

func TestAfterAJobWhoseTargetWasReinstalledIsHalted(t *testing.T) {
	t.Parallel()
	s, _, signer := chainOfTwo(t)
	build := s.run("builder", "")
	next := s.run("signer", "", build)
	fresh := (&workshop{rig: s.rig}).reinstall(&machine{name: "builder"})
	s.laptop.sync()
	s.laptop.trust(fresh)
	entry := chainEntry(s.laptop, build.ID)
	h, status := chainStatus(fresh, entry, entry.Digest, `{"state":"succeeded"}`)
	s.plantReceipt(build, status)
	s.holdsBack(signer, next, "not signed by the key that the job was sent to")

	s.laptop.plant(letter.FileName(h), status)
	s.laptop.sync()
	ended(t, s.outcome(next, signer), fleet.JobCancelled, fault.Halted, build.ID)
}

// plantJob gives a machine a job of the laptop's with any text as its conditions.
func (s *chainShop) plantJob(m *machine, after string, keys ...string) fleet.Job {
	id, now := letter.NewID(), time.Now().UTC()
	h := letter.Header{
		ID: id, Thread: id, Kind: letter.Job, From: "laptop", To: []string{m.name}, Topic: "run step", Created: now, Expires: now.Add(time.Hour),
		Job: &letter.Order{Kind: "action", ToKey: m.id().Fingerprint, AfterKeys: keys, Args: letter.Arguments{RawMessage: []byte(`{"action":"step","after":` + after + `}`)}},
	}
	m.plant(letter.FileName(h), s.laptop.sign(h, "A job."))
	return fleet.Job{Summary: fleet.JobSummary{ID: id}}
}

// chainCondition names one made-up job on each of the machines.
func chainCondition(machines ...string) string {
	var jobs []string
	for i, name := range machines {
		jobs = append(jobs, fmt.Sprintf(`{"machine":%q,"key":"SHA256:x","digest":"%064d"}`, name, i))
	}
	return `[{"keep_until":"2099-01-01","jobs":[` + strings.Join(jobs, ",") + `]}]`
}

func TestAfterThatCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	s := newChainShop(localRig(t))
	signer, good := s.hire("signer"), chainCondition("builder")
	planted := []fleet.Job{s.plantJob(signer, good)}
	for _, after := range []string{
		`null`, `[]`, `"soon"`, chainCondition(), chainCondition("../builder"), chainCondition(slices.Repeat([]string{"builder"}, 501)...),
		strings.Replace(good, "2099-01-01", "../../x", 1), strings.Replace(good, `"jobs"`, `"need":1,"jobs"`, 1),
	} {
		planted = append(planted, s.plantJob(signer, after, "key"))
	}
	s.holdsBack(signer, s.plantJob(signer, good, "key"), "no key that could open it")
	for _, job := range planted {
		ended(t, signer.job(job.ID), fleet.JobRefused, fault.Refused, "does not understand")
	}
	s.ranOn()
}

func TestAfterAJobThatHadAFileWithheldIsHalted(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", `cd "$FLEET_OUT"; echo notes > notes; ln -s notes app`)
	ended(t, s.outcome(s.run("signer", "", build), builder, signer), fleet.JobCancelled, fault.Halted, "the files of job "+build.ID)
	s.ranOn("builder")
	s.signals(1)
}

func TestAfterAJobThatMovesOnSaysSoAndRaisesTheSignal(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	other := s.hire("other")
	request := chainRequest("builder,other", "")
	request.Any = true
	build := s.submit(request)
	if build.Machine == "other" {
		builder, other = other, builder
	}
	s.ungrant(builder)
	sign := s.run("signer", "", build)
	builder.work()
	ended(t, s.outcome(sign, signer), fleet.JobCancelled, fault.Halted, "has moved on from "+builder.name)
	succeeded(t, s.outcome(build, other))
	s.ranOn(other.name)
	s.signals(1)
}

func TestALocalJobThatWaitedAndFailsRaisesTheSignal(t *testing.T) {
	t.Parallel()
	s, builder, _ := chainOfTwo(t)
	job := s.run("", "exit 3", s.run("builder", ""))
	ended(t, s.outcome(job, builder, s.laptop), fleet.JobFailed, fault.Failed)
	status := s.laptop.status()
	equal(t, "the signal", status.SignalRaised, true)
	mentions(t, strings.Join(status.Warnings, " "), job.ID)

	_, err := s.laptop.Jobs.Wait(t.Context(), job.ID, fleet.Watch{})
	testkit.Must(t, err)
	s.signals(0)
}

func TestAGroupEndsThoughOneOfItsMachinesIsRevoked(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	s.enrol(builder, signer)
	group := s.run("builder,signer", "")
	s.laptop.admin().revoke("signer")
	group = s.outcome(group, builder)
	equal(t, "its state", group.State, fleet.JobFailed)
	succeeded(t, group.Jobs[0])
	ended(t, group.Jobs[1], fleet.JobFailed, fault.MayHaveRun, "revoked")
}
