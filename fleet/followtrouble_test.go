package fleet_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

func TestFollowingIgnoresOutputThatItsTargetDidNotSign(t *testing.T) {
	t.Parallel()
	s := newFollowShop(s3Rig(t))
	job, err := s.laptop.Jobs.Find(s.ask().ID)
	testkit.Must(t, err)
	key, err := sealing.ParseKey(job.ReceiptSecret)
	testkit.Must(t, err)
	public, err := sealing.ParsePublicKey(key.String())
	testkit.Must(t, err)
	status := func(signer *machine, digest, text string) string {
		id, now := letter.NewID(), time.Now().UTC()
		h := letter.Header{
			ID: id, Thread: job.Letter.Thread, InReplyTo: job.Letter.ID, Kind: letter.Status, From: "desktop", To: []string{"laptop"},
			Topic: "running", Created: now, Expires: now.Add(time.Hour), JobSHA256: digest,
		}
		return signer.sign(h, letter.StatusBody(h, h.Topic, fmt.Appendf(nil, `{"state":"running","output":{"offset":0,"text":%q}}`, text)))
	}
	seal := func(signed string) string {
		sealer, err := public.Seal(strings.NewReader(signed))
		testkit.Must(t, err)
		sealed, err := io.ReadAll(sealer)
		testkit.Must(t, err)
		return string(sealed)
	}
	var reads atomic.Int32
	s.Intercept(func(req *http.Request, _ func() int) int {
		if req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, mailbox.OutputSuffix) {
			reads.Add(1)
		}
		return 0
	})
	// Each stays until a read has begun, and the next only follows once that read has been shown.
	offer := func(content string) {
		s.put("desktop/receipts/"+mailbox.OutputName(job.Letter.LastDayKept(), job.Digest), content)
		before := reads.Load()
		testkit.Eventually(t, "two reads", func() bool { return reads.Load() >= before+2 })
	}
	genuine := status(s.desktop, job.Digest, "one\ntwo\n")
	for name, content := range map[string]string{
		"signed by another key": seal(status(s.laptop, job.Digest, "one\nforged\n")),
		"another job's":         seal(status(s.desktop, mailbox.Digest(nil), "one\nforeign\n")),
		"altered":               seal(strings.Replace(genuine, "two", "owt", 1)),
		"not sealed":            genuine,
		"cut short":             seal(genuine)[:2000],
	} {
		s.put("desktop/receipts/"+mailbox.OutputName(job.Letter.LastDayKept(), job.Digest), content)
		equal(t, "shown of one that is "+name, followGlance(s, job.Letter.ID, &reads), "")
	}
	screen := followJob(s.laptop, job.Letter.ID)
	offer(seal(genuine))
	offer(seal(status(s.desktop, job.Digest, "one\n"))) // It is played back.
	equal(t, "shown", screen.shown(), "one\ntwo\n")
}

// followGlance follows a job until a whole round of reading has passed.
func followGlance(s *followShop, id string, reads *atomic.Int32) (shown string) {
	s.t.Helper()
	before := reads.Load()
	ctx, stop := context.WithCancel(s.t.Context())
	following := begin(s.t, func() (string, error) {
		_, _ = s.laptop.Jobs.Wait(ctx, id, fleet.Watch{Follow: func(o fleet.Output) { shown += o.Text }}) // It is interrupted.
		return shown, nil
	})
	testkit.Eventually(s.t, "two reads", func() bool { return reads.Load() >= before+2 })
	stop()
	return following()
}

func TestFollowingGoesOnAfterAnOutage(t *testing.T) {
	t.Parallel()
	s := newFollowShop(s3Rig(t))
	s.print("one\n")
	screen := s.start()
	screen.shows("one\n")
	var writes, reads atomic.Int32
	s.Intercept(func(req *http.Request, _ func() int) int {
		count := map[string]*atomic.Int32{http.MethodPut: &writes, http.MethodGet: &reads}[req.Method]
		if count == nil || !strings.HasSuffix(req.URL.Path, mailbox.OutputSuffix) || count.Add(1) > 1 {
			return 0
		}
		<-t.Context().Done() // Each end's first request is never answered.
		return http.StatusBadGateway
	})
	s.print("two\n")
	screen.shows("two\n")
	equal(t, "both ends met the outage", writes.Load() > 1 && reads.Load() > 1, true)
	s.end()
	screen.endsWith("one\ntwo\n")
}

func TestFollowingWithoutTheLastOutputFile(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("more\n", 20_000)
	for name, rest := range map[string]string{"takes the rest from the result": "two\n", "says so if the result is not whole": long} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFollowShop(s3Rig(t))
			s.print("one\n")
			screen := s.start()
			screen.shows("one\n")
			failed := s.failOutput(http.MethodPut, http.StatusBadRequest)
			s.print(rest)
			s.end()
			s.desktop.work()
			s.laptop.sync()
			equal(t, "an upload failed", failed.Load() > 0, true)
			if rest != long {
				screen.endsWith("one\ntwo\n")
				return
			}
			equal(t, "shown to its end", succeeded(t, screen.job()).Followed, false)
			equal(t, "notices", strings.Count(screen.told(), "The end of the output from desktop could not be fetched"), 1)
		})
	}
}
