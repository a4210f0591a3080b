package fleet_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestFollowedOutputComesWhileTheJobRuns(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		s := newFollowShop(newRig(t, remote))
		s.print("one\r\n")
		screen := s.start()
		screen.shows("one\n")
		s.print("two")
		s.end()
		screen.endsWith("one\ntwo")
		if told := screen.told(); strings.Contains(told, "cycle: ") || strings.Contains(told, "notice: ") {
			t.Errorf("the follower was also told:\n%s", told)
		}
	})
}

func TestFollowedOutputIsMaskedAndSealed(t *testing.T) {
	t.Parallel()
	s := newFollowShop(localRig(t))
	s.print(privateWord + "\ntoken " + followSecret[:9])
	screen := s.start()
	screen.shows(privateWord)
	equal(t, "output files", len(s.outputFiles()), 1)
	keptPrivate(s.rig)
	s.print(followSecret[9:] + " used\n")
	screen.shows("used")
	s.end()
	screen.endsWith(privateWord + "\ntoken [masked] used\n")
	keptPrivate(s.rig)
}

func TestFollowingCountsRightAfterBytesThatAreNoText(t *testing.T) {
	t.Parallel()
	s := newFollowShop(localRig(t))
	s.print("\ufeff\xff\xff\xff one\n" + strings.Repeat("x", 65000) + "\n")
	screen := followRun(s.desktop, "")
	screen.shows("x\n")
	s.print(strings.Repeat("y", 1000) + "\n") // The window now starts after those bytes.
	s.end()
	screen.endsWith("\ufffd\ufffd\ufffd one\n" + strings.Repeat("x", 65000) + "\n" + strings.Repeat("y", 1000) + "\n")
}

func followAsks(m *machine) (n int) {
	for _, name := range m.rig.files("desktop/inbox") {
		if m.rig.letterAt("desktop/inbox/"+name).Kind == letter.Follow {
			n++
		}
	}
	return n
}

func TestFollowingCanBeAskedForLater(t *testing.T) {
	t.Parallel()
	s := newFollowShop(s3Rig(t))
	s.print("one\n")
	job := s.ask()
	followTakeIn(s.desktop)
	onTarget := followJob(s.desktop, job.ID)
	onTarget.shows("one\n")
	equal(t, "requests for output", strings.Count(strings.Join(s.Requests(), "\n"), mailbox.OutputSuffix), 0)

	screen := followJob(s.laptop, job.ID)
	testkit.Eventually(t, "the output", func() bool { s.desktop.sync(); return screen.shown() != "" })
	s.print("two\n")
	s.end()
	screen.endsWith("one\ntwo\n")
	onTarget.endsWith("one\ntwo\n")
	s.desktop.work()
	holds(t, "letters that wait on the target", s.desktop.waiting())
	equal(t, "the target's signal", exists(s.desktop.local("SIGNAL.md")), false)

	afterwards := followJob(s.laptop, job.ID)
	equal(t, "the result is left to be printed", afterwards.job().Followed, false)
	equal(t, "shown", afterwards.shown(), "")
}

func TestFollowingAgainAndAgainAsksOnce(t *testing.T) {
	t.Parallel()
	s := newFollowShop(s3Rig(t))
	job := s.ask()
	for range 2 {
		// A follower reads only once it has asked.
		read := s.failOutput("GET", 404)
		ctx, stop := context.WithCancel(t.Context())
		following := begin(t, func() (fleet.Job, error) {
			job, _ := s.laptop.Jobs.Wait(ctx, job.ID, fleet.Watch{Follow: func(fleet.Output) {}}) // It is interrupted.
			return job, nil
		})
		testkit.Eventually(t, "a read", func() bool { return read.Load() > 0 })
		stop()
		equal(t, "state", following().State, fleet.JobPending)
	}
	equal(t, "asks", followAsks(s.laptop), 1)
}

func TestFollowingAGroupNamesEachLinesMachine(t *testing.T) {
	t.Parallel()
	s := newFollowShop(localRig(t))
	tower := s.join("tower", "ACTIONS_FILE='"+s.path("actions.yaml")+"'")
	t.Cleanup(s.end)
	syncEach(tower, s.laptop)
	tower.trust(s.laptop, "action:work")
	s.print("one\n")
	screen := followRun(s.laptop, "desktop,tower")
	followTakeIn(s.desktop)
	screen.shows("desktop | one\n") // The tower still sleeps.
	followTakeIn(tower)
	screen.shows("tower | one\n")
	s.print("two")
	s.end()
	s.desktop.work()
	tower.work()
	s.laptop.sync()
	group := succeeded(t, screen.job())
	for _, job := range append(group.Jobs, group) {
		equal(t, job.To+" was shown to its end", job.Followed, true)
	}
	holds(t, "lines", strings.Split(screen.shown(), "\n"), "desktop | one", "desktop | two", "tower | one", "tower | two", "")
}

func TestFollowingCostsTheSameHoweverMuchIsPrinted(t *testing.T) {
	t.Parallel()
	s := newFollowShop(s3Rig(t))
	const line = "0123456789012345678901234567890\n"
	began, printed := time.Now(), 0
	s.Requests()
	screen := s.start()
	for n := range 3 {
		for range 5 {
			s.print(strings.Repeat(line, 2000))
			s.awaitPrinted()
		}
		mark := fmt.Sprintf("round %d\n", n)
		s.print(mark)
		screen.shows(mark)
		printed += 5*2000*len(line) + len(mark)
	}
	s.end()
	equal(t, "shown to its end", succeeded(t, screen.job()).Followed, true)

	// These bounds are rates, so they hold however slowly the test runs.
	requests, seconds := requestLog(s.Requests()), int(time.Since(began).Seconds())
	writes, reads := requests.count("PUT", mailbox.OutputSuffix), requests.count("GET", mailbox.OutputSuffix)
	t.Logf("%d bytes in %d s: %d writes and %d reads of output, %d requests in all", printed, seconds, writes, reads, len(requests))
	// On S3, a second request confirms each write.
	if writes > seconds/2+2 || reads > seconds+2 || strings.Count(requests.String(), mailbox.OutputSuffix) > 2*writes+reads {
		t.Errorf("%d s took:\n%s", seconds, requests)
	}
	accounted := 0
	rest := regexp.MustCompile(`\[… \d+ bytes left out …\]\n`).ReplaceAllStringFunc(screen.shown(), func(gap string) string {
		n, _ := strconv.Atoi(strings.Fields(gap)[1]) // The pattern has matched.
		accounted += n
		return ""
	})
	equal(t, "bytes that were shown or counted", len(rest)+accounted, printed)
}

func TestFollowingThatNobodyAskedForCostsNothing(t *testing.T) {
	t.Parallel()
	s := newFollowShop(s3Rig(t))
	s.print("one\n")
	job := s.ask()
	waited := begin(t, func() (fleet.Job, error) {
		return s.laptop.Jobs.Wait(t.Context(), job.ID, fleet.Watch{Wait: time.Hour})
	})
	followTakeIn(s.desktop)
	testkit.Eventually(t, "the running status", func() bool { s.laptop.sync(); return s.laptop.job(job.ID).State == fleet.JobRunning })
	s.end()
	s.outcome(job.ID)
	succeeded(t, waited())
	equal(t, "requests for output", strings.Count(strings.Join(s.Requests(), "\n"), mailbox.OutputSuffix), 0)
}

func TestFollowedOutputIsRemovedLater(t *testing.T) {
	t.Parallel()
	s := newFollowShop(localRig(t))
	s.print("one\n")
	screen := s.start()
	screen.shows("one\n")
	s.end()
	job := screen.endsWith("one\n")
	s.desktop.work()
	equal(t, "output files just after the end", len(s.outputFiles()), 1)

	entry, err := s.desktop.Jobs.Find(job.ID)
	testkit.Must(t, err)
	_, err = s.desktop.Jobs.Ledger.Change(entry.Key, func(e *ledger.Entry) { e.Ended = e.Ended.Add(-11 * time.Minute) })
	testkit.Must(t, err)
	s.desktop.sync()
	equal(t, "output files", len(s.outputFiles()), 0)
}
