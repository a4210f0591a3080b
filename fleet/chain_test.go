package fleet_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/watcher"
)

const chainBuild = `printf "$ME" > "$FLEET_OUT/app"`

func TestAfterGivesAGroupsFilesUnderEachMachinesName(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	mac := s.hire("mac")
	next := s.run("signer", chainListing, s.run("builder,mac", chainBuild))
	equal(t, "what its sender takes it to wait for", string(next.WaitingFor), "jobs")
	builder.work()
	s.holdsBack(signer, next, "no receipt has come from mac")
	s.printed(s.outcome(next, mac, signer), "./builder/app=builder", "./mac/app=mac")
	s.ranOn("builder", "mac", "signer")
	s.signals(0)
}

func TestAfterSeveralJobsGivesAllTheirFiles(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	app, same := s.run("builder", chainBuild), s.run("builder", chainBuild)
	docs := s.run("builder", `mkdir "$FLEET_OUT/docs"; printf read > "$FLEET_OUT/docs/me"`)
	request := chainRequest("signer", chainListing, app, docs, same, app)
	request.Attach = onDesk(t, "notes", "mine")
	s.printed(s.outcome(s.submit(request), builder, signer), "./app=builder", "./docs/me=read", "./notes=mine")
}

func TestAfterRefusesFilesThatClash(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	app, other, group := s.run("builder", chainBuild), s.run("builder", `printf other > "$FLEET_OUT/app"`), s.run("build*", chainBuild)
	withFile, withFolder := chainRequest("signer", "", app), chainRequest("signer", "", group)
	withFile.Attach, withFolder.Attach = onDesk(t, "app", "mine"), onDesk(t, "builder", "mine")
	for _, job := range []fleet.Job{s.run("signer", "", app, other), s.submit(withFile), s.submit(withFolder)} {
		ended(t, s.outcome(job, builder, signer), fleet.JobRefused, fault.Refused, "clash", "different names")
	}
	s.ranOn("builder", "builder", "builder")
}

func TestAfterAFailureHaltsTheChainWithOneSignal(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", "exit 3")
	sign := s.run("signer", "", build)
	check := s.run("signer", "", sign)
	publish := s.run("builder", "", check)
	ended(t, s.outcome(publish, builder, signer, builder), fleet.JobCancelled, fault.Halted, check.ID+" on signer")
	ended(t, s.laptop.job(sign.ID), fleet.JobCancelled, fault.Halted, build.ID+" on builder ended as failed")
	s.ranOn("builder")
	s.signals(1)
}

func TestAfterAGroupIsHaltedByItsFirstFailure(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	s.hire("mac")
	next := s.run("signer", "", s.run("builder,mac", "exit 3"))
	ended(t, s.outcome(next, builder, signer), fleet.JobCancelled, fault.Halted, "on builder ended as failed")
}

func TestAfterNeedsTheGrant(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	build := s.run("builder", "")
	early := s.run("signer", "", build)
	s.holdsBack(signer, early)
	s.ungrant(signer)
	ended(t, s.outcome(s.run("signer", "", build), signer), fleet.JobRefused, fault.NoGrant, "fleet trust add")
	ended(t, s.outcome(early, builder, signer), fleet.JobRefused, fault.NoGrant)
	s.ranOn("builder")
}

func TestAfterHoldsUpNoOtherJobAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	sign := s.run("signer", "", s.run("builder", ""))
	publish := s.run("builder", "", sign)
	succeeded(t, s.outcome(s.run("signer", ""), signer))
	s.holdsBack(signer, sign)

	s.laptop.cancel(sign.ID)
	ended(t, s.outcome(sign, signer, builder, signer), fleet.JobCancelled, fault.Cancelled)
	ended(t, s.laptop.job(publish.ID), fleet.JobCancelled, fault.Halted, sign.ID)
	s.ranOn("signer", "builder")
	s.signals(0)
}

func TestAfterAJobThatWasCancelledBeforeItLeft(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	var build, sign, here fleet.Job
	duringOutage(s.laptop, func() {
		build = s.run("builder", "")
		sign, here = s.run("signer", "", build), s.run("", "", build)
		ended(t, s.laptop.cancel(build.ID), fleet.JobCancelled, fault.Cancelled, "before it left")
	})
	equal(t, "the cycle has news", s.laptop.sync().SomethingNew, true)
	ended(t, s.outcome(sign, builder, signer), fleet.JobCancelled, fault.Halted, build.ID)
	ended(t, s.laptop.job(here.ID), fleet.JobCancelled, fault.Halted, build.ID)
	s.ranOn()
}

func TestAfterOnTheSameMachineNeedsOneCycle(t *testing.T) {
	t.Parallel()
	s := newChainShop(localRig(t))
	builder := s.hire("builder")
	second := s.run("builder", `cat "$FLEET_IN/app" "$FLEET_IN/app" > "$FLEET_OUT/twice"`, s.run("builder", chainBuild))
	s.printed(s.outcome(s.run("builder", chainListing, second), builder), "./twice=builderbuilder")

	halted := s.run("builder", "", s.run("builder", "", s.run("builder", "exit 3")))
	ended(t, s.outcome(halted, builder), fleet.JobCancelled, fault.Halted)
}

func TestAfterRunsOnThisMachine(t *testing.T) {
	t.Parallel()
	s := newChainShop(localRig(t))
	builder := s.hire("builder")
	request := chainRequest("", chainListing, s.run("builder", chainBuild))
	request.Attach = onDesk(t, "notes", "mine")
	here, dropped := s.submit(request), s.submit(request)
	testkit.Must(t, os.Remove(request.Attach[0]))
	s.holdsBack(s.laptop, here, "from builder")
	ended(t, s.laptop.cancel(dropped.ID), fleet.JobCancelled, fault.Cancelled)
	_, err := s.try(chainRequest("builder", "", here))
	refused(t, err, fault.Busy, "runs on this machine", "--wait")

	s.printed(s.outcome(here, builder, s.laptop), "./app=builder", "./notes=mine")
	s.ranOn("builder", "laptop")
}

func TestAfterAJobOfThisMachineTakesItsFilesAlong(t *testing.T) {
	t.Parallel()
	s := newChainShop(localRig(t))
	signer := s.hire("signer")
	build := succeeded(t, s.run("", chainBuild))
	s.printed(s.run("", chainListing, build), "./app=laptop")
	s.printed(s.outcome(s.run("signer", chainListing, build), signer), "./app=laptop")

	_, err := s.try(chainRequest("signer", "", s.run("", "exit 3")))
	refused(t, err, fault.Refused, "has ended as failed")
	testkit.Must(t, os.RemoveAll(s.laptop.Jobs.Ledger.Path(chainEntry(s.laptop, build.ID).Key, "")))
	_, err = s.try(chainRequest("signer", "", build))
	refused(t, err, fault.Refused, build.ID, "were lost")
}

func TestAfterWaitsForFilesThatAreMissing(t *testing.T) {
	t.Parallel()
	s, builder, signer := chainOfTwo(t)
	next := s.run("signer", chainListing, s.run("builder", chainBuild))
	builder.work()
	testkit.Must(t, os.Rename(s.onDisk("builder/parcels"), s.onDisk("builder/hidden")))
	signer.work()
	mentions(t, signer.job(next.ID).Note, `"app" is missing`)
	testkit.Must(t, os.Rename(s.onDisk("builder/hidden"), s.onDisk("builder/parcels")))
	s.printed(s.outcome(next, signer), "./app=builder")
}

func TestAfterLivesADayLongerThanWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	s, builder, _ := chainOfTwo(t)
	lasts := func(job fleet.Job, want time.Duration) fleet.Job {
		t.Helper()
		equal(t, "its life", job.Expires.Sub(*job.Created).Round(time.Hour), want)
		return job
	}
	const day = 24 * time.Hour
	build := lasts(s.run("builder", ""), day)
	lasts(s.run("signer", "", lasts(s.run("signer", "", build), 2*day)), 3*day)

	request := chainRequest("signer", "", build)
	request.Until = "2h"
	lasts(s.submit(request), 2*time.Hour)
	request.Until = "30d"
	lasts(s.run("signer", "", s.submit(request)), ledger.LongestLife)

	succeeded(t, s.outcome(build, builder))
	lasts(s.run("signer", "", build), day)
}

func TestAfterADeployWaitsSupersedesNothingAndGetsNoFiles(t *testing.T) {
	t.Parallel()
	s := newChainShop(localRig(t))
	builder, server, repo := s.hire("builder"), s.hire("server"), gittest.New(t)
	repo.Commit("Idle", map[string]string{
		"fleet_manifest.yaml": "version: 1\nservices:\n  idle:\n    process: {run: [sleep, '600']}\n    health: {interval: 50ms, passes: 1, probation: 100ms}\n",
	})
	server.configure("REPO_REMOTE='"+repo.Path+"'", "WATCHER_FOLLOW=false")
	server.trust(s.laptop, "deploy")
	t.Cleanup(func() {
		_, _ = server.Deploys.Control(context.Background(), fleet.ServiceRequest{Verb: watcher.Stop, Service: "idle"}) // A test that failed may have started none.
	})
	deploy := func(after ...string) fleet.Job {
		request := fleet.DeployRequest{}
		request.To, request.Ref, request.After = "server", repo.Git("rev-parse", "HEAD"), after
		job, err := s.laptop.Deploys.Deploy(t.Context(), request)
		testkit.Must(t, err)
		return job
	}
	first := deploy()
	second := deploy(s.run("builder", chainBuild).ID, s.run("", chainBuild).ID)
	succeeded(t, s.outcome(first, server))
	s.holdsBack(server, second)

	builder.work()
	testkit.Must(t, os.Rename(s.onDisk("builder/parcels"), s.onDisk("builder/hidden")))
	server.work()
	succeeded(t, server.job(second.ID))
}
