package cmd_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

// trialBuild notes its version in the watcher's file "builds". It lasts while that has a file "hold-build", and fails if it has "unbuildable".
const trialBuild = `echo $(cat version) >> "$CONTROL/builds"; while [ -e "$CONTROL/hold-build" ]; do sleep 0.1; done; [ ! -e "$CONTROL/unbuildable" ]`

var buildTrial = sync.OnceValue(func() error { return testkit.Build(".", bin, "./testdata/trial") })

// farm is a laptop with a checkout, and watchers of its roster that have granted it deploy. All but the first have the tag web.
type farm struct {
	t      *testing.T
	remote *loopback.Remote
	laptop *machine
	repo   *gittest.Repo
	hosts  []*farmHost
	// probation is that of the versions in later commits. By default the first check after the switch ends it.
	probation string
	// signals counts the laptop's cycles that have ended with news.
	signals int
}

// farmHost is a watcher that can run the services api and web. Their versions have names such as "web-2".
type farmHost struct {
	*machine
	addresses map[string]string
}

// newFarm has watchers that run nothing yet.
func newFarm(t *testing.T, remote *loopback.Remote, names ...string) *farm {
	t.Helper()
	testkit.Need(t, "sh")
	testkit.Must(t, buildTrial())
	f := &farm{t: t, remote: remote, laptop: join(t, remote, "laptop"), repo: gittest.New(t), probation: "100ms"}
	f.laptop.put("alerts", "")
	f.laptop.set("NOTIFY_COMMAND", fmt.Sprintf("(cat; echo) >> '%s/alerts'", f.laptop.home))
	tokens := f.laptop.invite(names[0])
	if len(names) > 1 {
		web := f.laptop.invite(append([]string{"--tag", "web"}, names[1:]...)...)
		web[names[0]], tokens = tokens[names[0]], web
	}
	for _, name := range names {
		f.add(newcomer(t, name)).fleet("join", tokens[name], "--remote", remote.Path, "--grant", "laptop=deploy").exits(0)
	}
	return f
}

// add makes a machine a watcher. With its settings in the environment its keepers send no mail, so it is online only in its turns.
func (f *farm) add(m *machine) *farmHost {
	h := &farmHost{m, map[string]string{"api": testkit.FreeAddress(f.t), "web": testkit.FreeAddress(f.t)}}
	m.env = append(m.env, "REPO_REMOTE="+f.repo.Path, "WATCHER_FOLLOW=false")
	m.put("builds", "")
	f.t.Cleanup(m.shutDown)
	f.hosts = append(f.hosts, h)
	return h
}

// begin has every watcher run these versions, proven, and gives their commit.
func (f *farm) begin(versions ...string) string {
	f.t.Helper()
	commit := f.commit(versions...)
	for _, h := range f.hosts {
		h.fleet("deploy", "--ref", "main").exits(0)
		h.put("builds", "")
	}
	f.laptop.sync()
	return commit
}

// commit gives each of these services that version. A first version has no probation.
func (f *farm) commit(versions ...string) string {
	f.t.Helper()
	files, manifest := make(map[string]string), "version: 1\nservices:\n"
	for _, version := range versions {
		service, number, _ := strings.Cut(version, "-")
		probation := f.probation
		if number == "1" {
			probation = "0s"
		}
		files[service+"/version"] = version
		manifest += fmt.Sprintf(`  %s:
    path: %[1]s
    listen: %s
    process: {build: [sh, -c, %q], run: [%q]}
    health: {path: /health, interval: 250ms, timeout: 20m, passes: 1, start_within: 30m, probation: %s}
    overrides:
`, service, f.hosts[0].addresses[service], trialBuild, filepath.Join(bin, "trial"), probation)
		for _, h := range f.hosts {
			manifest += fmt.Sprintf("      %s: {listen: %q, env: {CONTROL: %q}}\n", h.name, h.addresses[service], h.home)
		}
	}
	files["fleet_manifest.yaml"] = manifest
	return f.repo.Commit("Ship "+strings.Join(versions, " and "), files)
}

// typed runs a command line in the laptop's checkout.
func (f *farm) typed(line string, args ...any) *run {
	f.t.Helper()
	return f.laptop.fleet(append(strings.Fields(fmt.Sprintf(line, args...)), "-C", f.repo.Path)...)
}

// send is [farm.typed] for a command that must make a job.
func (f *farm) send(line string, args ...any) fleet.Job {
	f.t.Helper()
	return document[fleet.Job](f.typed(line+" --json", args...).exits(0))
}

// learn runs a cycle on the laptop, and gives the job as that then knows it.
func (f *farm) learn(job fleet.Job) fleet.Job {
	f.t.Helper()
	if f.laptop.fleet("sync").exits(0, exitNews).cmd.ProcessState.ExitCode() == exitNews {
		f.signals++
	}
	return f.laptop.jobNow(job)
}

// alerts gives the messages that the laptop's NOTIFY_COMMAND has got.
func (f *farm) alerts() (messages []string) {
	f.t.Helper()
	for line := range strings.Lines(f.laptop.get("alerts")) {
		if strings.TrimSpace(line) != "" {
			messages = append(messages, decode[struct{ Message string }](f.t, []byte(line)).Message)
		}
	}
	return messages
}

func (f *farm) wantNoSignal() {
	f.t.Helper()
	if alerts := f.alerts(); f.signals > 0 || len(alerts) > 0 {
		f.t.Fatalf("%d cycles had news, and the alerts are %q", f.signals, alerts)
	}
}

// wantOneSignal gives the command that it offers for taking the rollout back, if any.
func (f *farm) wantOneSignal(parts ...string) (undo string) {
	f.t.Helper()
	alerts := f.alerts()
	if f.signals != 1 || len(alerts) != 1 {
		f.t.Fatalf("%d cycles had news, and the alerts are %q", f.signals, alerts)
	}
	for _, part := range parts {
		if !strings.Contains(alerts[0], part) {
			f.t.Fatalf("%q is missing from the alert: %s", part, alerts[0])
		}
	}
	return undoIn(alerts[0])
}

func undoIn(alert string) string {
	if found := regexp.MustCompile("back, run `([^`]+)`").FindStringSubmatch(alert); found != nil {
		return found[1]
	}
	return ""
}

// paste runs a line in a shell on the laptop, outside its checkout.
func (f *farm) paste(line string) {
	f.t.Helper()
	shell := exec.CommandContext(f.t.Context(), "sh", "-c", line)
	shell.Dir, shell.Env = f.laptop.home, f.laptop.env
	if output, err := shell.CombinedOutput(); err != nil {
		f.t.Fatalf("%s: %v\n%s", line, err, output)
	}
}

// wantServing takes what each watcher serves, as "api-1 web-2".
func (f *farm) wantServing(want ...string) {
	f.t.Helper()
	var got []string
	for _, h := range f.hosts {
		got = append(got, h.serving())
	}
	testkit.DeepEqual(f.t, got, want)
}

// turns lets each of these be online for one cycle, alone.
func turns(hosts ...*farmHost) {
	for _, h := range hosts {
		h.t.Helper()
		h.work()
		testkit.Eventually(h.t, h.name+" to be off", func() bool { return len(h.children("__worker")) == 0 })
	}
}

// hold keeps a version in probation until [farmHost.pass] or [farmHost.fail].
func (h *farmHost) hold(version string) { h.put("hold-"+version, "") }

// pass ends a probation well. The verdict needs the watcher's next turn.
func (h *farmHost) pass(version string) {
	h.t.Helper()
	h.endProbation(version, descriptors.ReleaseProven)
}

// fail has a version fail the very check that would have proven it.
func (h *farmHost) fail(version string) {
	h.t.Helper()
	h.put("sick-"+version, "")
	h.endProbation(version, descriptors.ReleaseRolledBack)
}

func (h *farmHost) endProbation(version string, want descriptors.ReleaseState) {
	h.t.Helper()
	service, _, _ := strings.Cut(version, "-")
	testkit.Equal(h.t, h.answer(service), version)
	services := h.deployment().Services
	live := services[slices.IndexFunc(services, func(s descriptors.Service) bool { return s.Name == service })].Release
	testkit.Must(h.t, os.RemoveAll(filepath.Join(h.home, "hold-"+version)))
	testkit.EventuallyEqual(h.t, want, func() descriptors.ReleaseState {
		releases := h.deployment().Releases
		return releases[slices.IndexFunc(releases, func(r descriptors.Release) bool { return r.Number == live })].State
	})
}

// prove takes a watcher through a deploy whose turn has come, up to its verdict.
func (h *farmHost) prove(version string) {
	h.t.Helper()
	turns(h)
	h.pass(version)
	turns(h)
}

// deployment reads the keepers' records without starting a program.
func (h *farmHost) deployment() descriptors.Deployment {
	return watcher.KeepersOf(watcher.Config{Dir: h.local("watcher")}).Status()
}

// built reads as "web-2 web-3". A deploy starts with its build.
func (h *farmHost) built() string { return strings.Join(strings.Fields(h.get("builds")), " ") }

func (h *farmHost) ask(service string) (string, error) {
	client := http.Client{Timeout: testkit.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + h.addresses[service])
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// answer is empty if the service gives none.
func (h *farmHost) answer(service string) string {
	version, _ := h.ask(service)
	return version
}

func (h *farmHost) serving() string {
	return strings.TrimSpace(h.answer("api") + " " + h.answer("web"))
}

// wantHeld runs a turn in which a job must go on waiting, for that reason.
func (h *farmHost) wantHeld(job fleet.Job, why string) {
	h.t.Helper()
	turns(h)
	if now := h.jobNow(job); now.State != fleet.JobPending || !strings.Contains(now.Note, why) || h.built() != "" {
		h.t.Fatalf("on %s the job is %s (%s %v) and has built %q, want it waiting with %q", h.name, now.State, now.Note, now.Error, h.built(), why)
	}
}

// wantJobs takes each job of a group as its machine, its state, and its error's code or else its verdict.
func wantJobs(t *testing.T, group fleet.Job, want ...string) {
	t.Helper()
	var got, details []string
	for _, job := range group.Jobs {
		why := cmp.Or(job.Error, &fault.Error{})
		got = append(got, strings.TrimSpace(fmt.Sprint(job.Machine, " ", job.State, " ", cmp.Or(string(why.Code), string(job.Verdict)))))
		details = append(details, why.Message+job.Note)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the jobs are %q\nwant %q\nthey say %q", got, want, details)
	}
}

func wantHalt(t *testing.T, group fleet.Job, machine string, wave int, code fault.Code) {
	t.Helper()
	if h := group.Halt; h == nil || h.Machine != machine || h.Wave != wave || h.Error.Code != code || group.Verdict != "failed" {
		t.Fatalf("the rollout has the verdict %q and the halt %+v, want one at %s in wave %d, with the code %s", group.Verdict, h, machine, wave, code)
	}
}
