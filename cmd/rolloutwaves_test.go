package cmd_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func (f *farm) preview(flags string) fleet.Preview {
	f.t.Helper()
	return document[fleet.Preview](f.typed("deploy --ref main --dry-run --json %s", flags).exits(0))
}

// wantNothingSent also checks that the laptop has written nothing since the storage's requests were last taken.
func (f *farm) wantNothingSent() {
	f.t.Helper()
	if writes := slices.DeleteFunc(f.remote.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET ") || strings.HasPrefix(r, "HEAD ") }); len(writes) > 0 {
		f.t.Fatalf("it wrote: %q", writes)
	}
	f.typed("jobs").exits(0).says("Jobs: 0.")
}

func TestHowARolloutIsCutIntoWaves(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.S3(t), "canary", "w1", "w2", "w3", "w4", "w5")
	tokens := f.laptop.invite("printer", "follower")
	follower := f.add(newcomer(t, "follower"))
	for _, m := range []*machine{newcomer(t, "printer"), follower.machine} {
		m.fleet("join", tokens[m.name], "--remote", f.remote.Path).exits(0)
	}
	follower.env = append(follower.env, "WATCHER_FOLLOW=true")
	turns(f.hosts...)
	f.laptop.sync()
	f.commit("web-2")
	f.remote.Requests()

	// These share the fleet, and only the last sends anything.
	f.previewsWaves()
	f.refusesWaves()
	f.datesWaves()
}

func (f *farm) previewsWaves() {
	for flags, want := range map[string]string{
		"--to canary --then tag:web":                        "[canary]1 [w1 w2 w3 w4 w5]5",
		"--to canary --then tag:web --batch 2":              "[canary]1 [w1 w2]2 [w3 w4]2 [w5]1",
		"--to canary --then tag:web --batch 50%":            "[canary]1 [w1 w2 w3]3 [w4 w5]2",
		"--to canary --then tag:web --batch 99 --need 61%":  "[canary]1 [w1 w2 w3 w4 w5]4",
		"--to w4,w5,canary --then w? --batch 1% --need 1%":  "[w4 w5 canary]1 [w1]1 [w2]1 [w3]1",
		"--to w3 --then w2,w3 --then tag:web --then canary": "[w3]1 [w2]1 [w1 w4 w5]3 [canary]1",
		"--to follower --then all":                          "[follower]1 [canary w1 w2 w3 w4 w5]6",
	} {
		preview := f.preview(flags)
		var waves []string
		for i, wave := range preview.Waves {
			testkit.Equal(f.t, wave.Number, i+1)
			waves = append(waves, fmt.Sprintf("%v%d", wave.Machines, wave.Need))
		}
		if got := strings.Join(waves, " "); got != want || preview.Commit != f.repo.Git("rev-parse", "main") {
			f.t.Errorf("%s gives %s of commit %s, want %s", flags, got, preview.Commit, want)
		}
	}
	shown := f.typed("deploy --ref main --to follower --then all --batch 4 --dry-run").exits(0)
	wantRows(shown, `Commit \w{12} would go out in 3 waves`, `wave 1 .* follower$`, `wave 2 .*needs 4 of 4 canary, w1, w2, w3$`, `wave 3 .* w4, w5$`, "Nothing was sent")
	shown.says("Left out printer")
	f.wantNothingSent()
}

func (f *farm) refusesWaves() {
	for flags, says := range map[string][]string{
		"--to canary --then tag:db":                  {"tag:db"},
		"--to canary --then db-*":                    {"matches no machine"},
		"--to db-* --then tag:web":                   {"matches no machine"},
		"--to tag:web --then w2":                     {`the wave "w2" has no machines`, "earlier ones"},
		"--to canary --then print*":                  {"has no machine that can do this job", "printer has no deploy watcher"},
		"--to canary,printer --then tag:web":         {"names a machine that cannot", "printer has no deploy watcher"},
		"--to canary --then w1,,w2":                  {"has an empty name"},
		"--to canary --then=":                        {"--then is empty"},
		"--to laptop --then tag:web":                 {"this machine"},
		"--then tag:web":                             {"has no first wave"},
		"--to canary --then all":                     {"follows its branch", ": follower", "WATCHER_FOLLOW=false"},
		"--to tag:web --batch 2":                     {"--then, which is missing"},
		"--to tag:web --need 50%":                    {"--then, which is missing"},
		"--to canary --then tag:web --batch 0":       {`--batch "0"`},
		"--to canary --then tag:web --batch 101%":    {`--batch "101%"`},
		"--to canary --then tag:web --need 2":        {`--need "2"`},
		"--to canary --then tag:web --need 0%":       {`--need "0%"`},
		"--to canary --then tag:web --proven":        {"--proven needs --wait"},
		"--to canary --then tag:web --until 31d":     {"30 days"},
		"--to canary --then tag:web --ref no-branch": {"no-branch"},
	} {
		if !strings.Contains(flags, "--ref") {
			flags += " --ref main"
		}
		f.typed("deploy %s", flags).exits(exitError).says(says...)
	}
	f.typed("deploy --plan %s --to canary --then w1", strings.Repeat("0", 24)).exits(exitError).says("a plan is that of one machine")
	f.wantNothingSent()
}

func (f *farm) datesWaves() {
	const day, three = 24 * time.Hour, "--to canary --then w1 --then w2"
	wantLives := func(flags string, want ...time.Duration) {
		f.t.Helper()
		var lives []time.Duration
		for _, wave := range f.preview(flags).Waves {
			lives = append(lives, time.Until(wave.Expires).Round(time.Hour))
		}
		testkit.DeepEqual(f.t, lives, want)
	}
	wantLives(three, day, 2*day, 3*day)
	wantLives(three+" --until 5h", 5*time.Hour, 10*time.Hour, 15*time.Hour)
	wantLives(three+" --until "+time.Now().Add(4*day).UTC().Format(time.RFC3339), 4*day, 4*day, 4*day)

	f.probation = "2d"
	f.commit("web-3")
	wantLives(three, 4*day, 8*day, 12*day)
	f.typed("deploy --ref main --dry-run %s --until 1h", three).exits(0).says("later waves will probably expire first")
	f.probation = "15d"
	f.commit("web-4")
	f.typed("deploy --ref main %s", three).exits(exitError).says("30 days", "shorten the probation")

	f.probation = "6d"
	f.commit("web-5")
	refused := f.typed("deploy --ref main %s", three).exits(exitError)
	refused.says("do not fit into a job's 30 days")
	f.wantNothingSent()
	fix := regexp.MustCompile(`--until \w+`).FindString(refused.stderr.String())
	rollout := f.send("deploy --ref main %s %s", three, fix)
	testkit.Equal(f.t, time.Until(*rollout.Expires).Round(time.Hour), 30*day)
	// The last wave's machine takes a job that lives as long as any may.
	f.hosts[2].wantHeld(rollout.Jobs[2], "no verdict has come from canary")
}

func TestRolloutsAndTheFirstRelease(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary")
	canary, old := f.hosts[0], f.add(newMachine(t, "old"))
	old.bin = buildFirstRelease(t)
	old.init(f.remote)
	old.grant(f.laptop, "deploy")
	f.laptop.grant(old.machine, "inspect")
	canary.grant(old.machine, "deploy")
	first := f.commit("web-1")
	turns(canary, old)
	f.laptop.sync()
	for line, cannot := range map[string]string{
		"deploy --ref main --to canary --then old":      "take part in a rollout",
		"deploy --ref main --to canary --then o*":       "take part in a rollout",
		"deploy --ref main --to all --then canary":      "take part in a rollout",
		"deploy --ref main --to old --proven --wait 1m": "say whether a deploy was proven",
		"rollback --ref main --to old":                  "take the job",
	} {
		f.typed("%s", line).exits(exitError).says("old runs an older release, which cannot "+cannot, "Upgrade Fleetpost on old")
	}
	f.typed("jobs").exits(0).says("Jobs: 0.")

	// An ordinary deploy still works, and nobody waits for a verdict that will not come.
	job := f.send("deploy --ref main --to old")
	turns(old)
	wantJob(t, f.learn(job), fleet.JobSucceeded, "")
	f.typed("job %s --proven --wait 1h", job.ID).exits(exitError).says("It gets no verdict")

	// The first release would take a verdict for a status, so it is sent none.
	old.sync()
	job = old.job(0, "deploy", "--ref", first, "--to", "canary")
	turns(canary, canary)
	testkit.Equal(t, old.sync().Status.PendingCount, 0)
	wantJob(t, old.jobNow(job), fleet.JobSucceeded, "")
	testkit.Equal(t, len(f.receipts(canary.machine, "verdict")), 0)
	f.wantServing("web-1", "web-1")

	group := f.send("rollback --ref main --to canary,old")
	turns(canary)
	wantJob(t, f.learn(group), fleet.JobFailed, fault.Refused, "old")
}
