package fleet_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestAJobWhoseReportIsDamagedStillEnds(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask()
	key := mailbox.SignedKey(w.laptop.id().Fingerprint, job.ID)
	name := w.files("desktop/inbox")[0]
	sent, book := w.letterAt(w.desktop.inbox(name)), ledger.Open(w.desktop.root)
	testkit.Must(t, book.Update(func(b *ledger.Book) error {
		b.Jobs = append(b.Jobs, &ledger.Entry{
			Key: key, Side: ledger.Received, Letter: sent.Header, Signer: sent.Signer,
			State: ledger.Running, Recorded: time.Now(), Started: time.Now(), StatusID: letter.NewID(),
		})
		return nil
	}))
	testkit.WriteFile(t, book.Path(key, "report.json"), `{"form`)
	ended(t, w.outcome(job.ID), fleet.JobFailed, fault.CutOff)
	equal(t, "runs", w.runs(), 0)
}

func TestAJobThatCouldNotBeRecordedDoesNotLeave(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	lock := w.laptop.breakLock("state/ledger.json.lock")
	_, err := w.laptop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktop"}, Action: "work"})
	refused(t, err, fault.Failed, lock)

	testkit.Must(t, os.Remove(lock))
	w.laptop.sync()
	w.desktop.work()
	equal(t, "runs", w.runs(), 0)
}

func TestALetterWithAStatussIDCannotReplaceAJobsFiles(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `printf real > "$FLEET_OUT/signature"`)
	other := w.join("other")
	job := succeeded(t, w.outcome(w.ask().ID))
	entry, err := ledger.Open(w.laptop.root).Get("sent-" + job.ID)
	testkit.Must(t, err)

	// The other machine's parcel is up, and a second letter names it under the id of the desktop's status.
	decoy := other.attach("laptop", onDesk(t, "signature", "forged")...)
	h := w.letterAt(w.laptop.inbox(decoy.Filename)).Header
	from := h.ParcelFolder()
	h.ID = entry.StatusID
	testkit.Must(t, os.Rename(w.onDisk(from), w.onDisk(h.ParcelFolder())))
	w.laptop.plant(letter.FileName(h), other.sign(h, "Here."))
	w.laptop.sync()
	equal(t, "what the id alone finds", testkit.ReadFile(t, filepath.Join(w.laptop.saved(h.ID), "signature")), "forged")

	saved, err := w.laptop.Jobs.Save(t.Context(), job.ID, t.TempDir())
	testkit.Must(t, err)
	equal(t, "the job's file", testkit.ReadFile(t, saved[0]), "real")
}

func TestAJobThatIsStoppedWhileItsMarkGoesUpDoesNotStart(t *testing.T) {
	t.Parallel()
	for state, stop := range map[fleet.JobState]func(*workshop, fleet.Job) error{
		fleet.JobCancelled: func(w *workshop, job fleet.Job) error {
			w.laptop.cancel(job.ID)
			_, err := w.desktop.Sync(t.Context())
			return err
		},
		fleet.JobRefused: func(w *workshop, _ fleet.Job) error {
			ctx, leaveItToACycle := context.WithCancel(t.Context())
			leaveItToACycle()
			_, err := w.desktop.Peers.TrustRemove(ctx, "laptop", nil)
			return err
		},
	} {
		w := newWorkshop(newRig(t, loopback.S3(t)), "")
		job, arrived, goOn := w.ask(), make(chan struct{}), make(chan struct{})
		hold := sync.OnceFunc(func() {
			close(arrived)
			<-goOn
		})
		w.Intercept(func(req *http.Request, _ func() int) int {
			if strings.Contains(req.URL.Path, "/serial-") {
				hold()
			}
			return 0
		})
		w.desktop.sync()
		<-arrived
		stopped := begin(t, func() (struct{}, error) { return struct{}{}, stop(w, job) })
		testkit.Eventually(t, "the stop to be recorded", func() bool {
			list, err := w.desktop.Peers.TrustList()
			return w.desktop.job(job.ID).CancelAsked || err == nil && len(list.Machines[0].Grants) == 0
		})
		close(goOn)
		stopped()
		equal(t, "state", w.outcome(job.ID).State, state)
		equal(t, "runs", w.runs(), 0)
	}
}
