package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

func TestAReceiptIsNotReplacedAfterARestore(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	restore := builder.backUp()
	build := succeeded(t, s.outcome(s.run("builder", chainBuild), builder))
	first := s.get(s.receiptOf(build))
	restore()
	builder.playBack()
	builder.work()
	builder.confirm()
	builder.work()
	builder.work()
	ended(t, builder.job(build.ID), fleet.JobRefused, fault.MayHaveRun)
	equal(t, "the receipt is the same", s.get(s.receiptOf(build)) == first, true)
	s.printed(s.outcome(s.run("signer", chainListing, build), signer), "./app=builder")
}

func TestAReceiptIsSweptAfterItsDate(t *testing.T) {
	t.Parallel()
	s := newChainShop(localRig(t))
	builder := s.hire("builder")
	old, fresh := s.run("builder", ""), s.run("builder", "")
	builder.work()
	chainEdit(builder, old.ID, func(e *ledger.Entry) { e.Letter.Expires = time.Now().Add(-32 * 24 * time.Hour) })
	e := chainEntry(builder, old.ID)
	s.move(s.receiptOf(old), "builder/receipts/"+mailbox.ReceiptName(e.Letter.LastDayKept(), e.Digest))
	for range 2 {
		builder.work()
		holds(t, "receipts", s.files("builder/receipts"), strings.TrimPrefix(s.receiptOf(fresh), "builder/receipts/"))
	}
}

func TestAReceiptFollowsTheFilesThatItNames(t *testing.T) {
	t.Parallel()
	for name, loseCopy := range map[string]bool{"that go up later": false, "that are lost from the outbox": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newChainShop(newRig(t, loopback.S3(t)))
			builder := s.hire("builder")
			build := s.run("builder", chainBuild)
			var refusals atomic.Int32
			s.failWhere(http.StatusBadRequest, func(req *http.Request) bool { return isParcelUpload(req) && refusals.Add(1) > 0 })
			builder.work()
			equal(t, "an upload was refused", refusals.Load() > 0, true)
			equal(t, "there is a receipt", exists(s.onDisk(s.receiptOf(build))), false)
			s.Intercept(nil)
			if loseCopy {
				testkit.Must(t, os.RemoveAll(builder.local("outbox/parcels")))
			}
			testkit.Eventually(t, "the receipt", func() bool {
				builder.work()
				return exists(s.onDisk(s.receiptOf(build)))
			})
			equal(t, "files that it names", len(letter.Parse("", []byte(s.openReceipt(build))).Attachments) == 0, loseCopy)
		})
	}
}

func TestAReceiptTellsAReaderOfTheStorageNothing(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", fmt.Sprintf(`echo %s | tee "$FLEET_OUT/%[1]s"`, privateWord))
	next := s.run("signer", chainListing, build)
	showsNoKey := func() {
		t.Helper()
		for _, m := range []*machine{s.laptop, signer} {
			list, listErr := m.Jobs.List(fleet.Page{})
			shown, jsonErr := json.Marshal([]any{m.job(next.ID), list, m.status(), m.read(next.ID), m.history(fleet.HistoryQuery{})})
			testkit.Must(t, fault.Join(listErr, jsonErr))
			equal(t, m.name+" shows a secret key", strings.Contains(string(shown), "AGE-SECRET-KEY"), false)
		}
	}
	s.holdsBack(signer, next)
	showsNoKey()
	s.printed(s.outcome(next, builder, signer), "./"+privateWord+"="+privateWord)
	showsNoKey()

	mentions(t, s.openReceipt(build), privateWord)
	keptPrivate(s.rig)
	for _, text := range []string{"AGE-SECRET-KEY", "succeeded", "do=echo", mailbox.Digest([]byte(privateWord + "\n"))} {
		equal(t, "the storage shows "+text, storageShows(s.rig, text), false)
	}
}

func TestAfterWarnsOfAJobThatGoesPlain(t *testing.T) {
	t.Parallel()
	s, _, signer := chainOfTwo(t)
	publishSeal(signer, "off")
	s.laptop.sync()
	mentions(t, strings.Join(s.run("signer", "", s.run("builder", "")).Warnings, "\n"), "can also read the output and files of the jobs that it waits for")
}

func TestAfterManyJobsCostsAFewRequestsACycle(t *testing.T) {
	t.Parallel()
	s := newChainShop(newRig(t, loopback.S3(t)))
	signer, sleepers := s.hire("signer"), newDormitory(s.rig, 20)
	sleepers.introduce(signer)
	key, err := sealing.NewKey()
	testkit.Must(t, err)
	flawed := sleepers.last() + "/receipts/" + mailbox.ReceiptName("2099-01-01", fmt.Sprintf("%064d", len(sleepers.names)-1))
	sleepers.write(flawed, "junk")
	job := s.plantJob(signer, chainCondition(slices.Concat(sleepers.names, slices.Repeat(sleepers.names[:1], 100))...), key.Secret())
	looks := func() int {
		s.Requests()
		s.holdsBack(signer, job, "the one in the folder of "+sleepers.last()+" does not count")
		return len(slices.DeleteFunc(s.Requests(), func(request string) bool { return !strings.Contains(request, "receipts") }))
	}
	equal(t, "looks in the first cycle", looks(), len(sleepers.names))
	for range sleepers.round() {
		equal(t, "looks in a later one", looks(), looksInTurn)
	}
}

func TestAfterTakesAtMost500Jobs(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	model := chainEntry(s.laptop, succeeded(t, s.outcome(s.run("builder", ""), builder)).ID)
	order := model.Order()
	order.Group = letter.NewID()
	testkit.Must(t, s.laptop.Jobs.Ledger.Update(func(book *ledger.Book) error {
		for i := range 500 {
			e := model
			e.Letter.ID, e.Letter.To, e.Letter.Job = letter.NewID(), []string{fmt.Sprintf("m%047d", i)}, &order
			e.Key, e.Digest = "sent-"+e.Letter.ID, mailbox.Digest([]byte(e.Letter.ID))
			book.Jobs = append(book.Jobs, &e)
		}
		return nil
	}))
	request := chainRequest("signer", "")
	request.After = []string{order.Group}
	s.holdsBack(signer, s.submit(request), "and 495 more")
	request.After = append(request.After, model.Letter.ID)
	_, err := s.try(request)
	refused(t, err, fault.TooLarge, "at most 500")
}

func TestAfterAJobWhoseFilesWereDamagedIsHalted(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"out/app", "report.json"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			s, builder, signer := chainOfTwo(t)
			// A file in the place of the outbox's folder keeps the status from being queued.
			blocked := builder.local("outbox/parcels")
			build := s.run("builder", fmt.Sprintf("%s; mkdir -p %q; touch %q", chainBuild, builder.local("outbox"), blocked))
			next := s.run("signer", "", build)
			builder.work()
			e := chainEntry(builder, build.ID)
			equal(t, "it has ended, unanswered", e.State.Final() && !e.Answered, true)
			testkit.Must(t, os.Remove(blocked))
			zero(t, builder.Jobs.Ledger.Path(e.Key, lost))

			ended(t, s.outcome(next, builder, signer), fleet.JobCancelled, fault.Halted, "the files of job "+build.ID)
			mentions(t, strings.Join(succeeded(t, s.laptop.job(build.ID)).Warnings, " "), "lost")
			s.ranOn("builder")
			s.signals(1)
		})
	}
}
