//go:build unix

package runtimes_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/actortest"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// subject is a runtime under test. Only this differs between them.
type subject struct {
	root string
	// program is the actor as an instance sees it.
	program string
	// describe makes settings, and the files in source, build the actor and run it in a role.
	describe func(t *testing.T, settings *runtimes.Settings, source, role string)
}

func TestRuntimes(t *testing.T) {
	actor, err := actortest.Build(t.TempDir(), "actor")
	testkit.Must(t, err)
	t.Setenv("A_TOKEN_OF_THE_MACHINE", "must-not-be-inherited")
	t.Run("process", func(t *testing.T) {
		suite(t, subject{program: actor, describe: func(_ *testing.T, s *runtimes.Settings, _, role string) {
			s.Process = &runtimes.Process{Build: []string{actor, "build"}, Run: []string{actor, role}}
		}})
	})
	t.Run("container", func(t *testing.T) {
		base := actortest.Image(t, actor, "idle")
		containers := subject{program: "/actor", describe: func(t *testing.T, s *runtimes.Settings, source, role string) {
			s.Container = &runtimes.Container{Dockerfile: "Containerfile"}
			if s.Listen != "" {
				s.Container.Port = 8080
			}
			dockerfile := fmt.Sprintf("FROM %s\nLABEL source=%q\nCOPY part /\nRUN [\"/actor\", \"build\"]\nCMD [\"/actor\", %q]\n", base, source, role)
			testkit.Must(t, os.WriteFile(filepath.Join(source, "Containerfile"), []byte(dockerfile), 0o600))
		}}
		suite(t, containers)
		containers.run(t, "the name follows the live release", theNameFollowsTheLiveRelease)
		containers.run(t, "a command reaches other containers", aCommandReachesOtherContainers)
	})
}

func suite(t *testing.T, s subject) {
	for name, test := range map[string]func(*testing.T, subject){
		"builds and discards":      buildsAndDiscards,
		"a build fails":            aBuildFails,
		"a build is cancelled":     aBuildIsCancelled,
		"two run side by side":     twoRunSideBySide,
		"an exit is seen":          anExitIsSeen,
		"checks by TCP":            checksByTCP,
		"checks by a command":      checksByACommand,
		"sweeps only its own":      sweepsOnlyItsOwn,
		"gets only its own values": getsOnlyItsOwnValues,
		"runs a command once":      runsACommandOnce,
		"a command is cancelled":   aCommandIsCancelled,
	} {
		s.run(t, name, test)
	}
}

// run is not parallel, since the tests share one turn on the engine.
func (s subject) run(t *testing.T, name string, test func(*testing.T, subject)) {
	t.Run(name, func(t *testing.T) {
		root, err := filepath.EvalSymlinks(t.TempDir())
		testkit.Must(t, err)
		s.root = filepath.Join(root, "a folder, oddly named")
		testkit.Must(t, os.Mkdir(s.root, 0o700))
		// Last of all, after every instance has been stopped.
		t.Cleanup(func() { testkit.EventuallyEqual(t, 0, func() int { return len(actortest.Processes(root)) }) })
		test(t, s)
	})
}

func web() runtimes.Settings {
	return runtimes.Settings{Listen: "127.0.0.1:1", Data: []string{"uploads"}, Health: runtimes.Health{Path: "/health"}}
}

func (s subject) prepare(t *testing.T, service, role, part string, settings runtimes.Settings) (runtime runtimes.Runtime, source string) {
	source = t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(source, "part"), []byte(part), 0o600))
	s.describe(t, &settings, source, role)
	settings.Health.Timeout = testkit.Timeout
	runtime = runtimes.For(s.root, runtimes.Spec{Service: service, Artifact: service + "-" + strings.Fields(part)[0], Settings: settings, Host: runtimes.Host()})
	t.Cleanup(func() { testkit.Must(t, runtime.Discard(context.Background())) })
	return runtime, source
}

func (s subject) build(t *testing.T, service, role, part string, settings runtimes.Settings) runtimes.Runtime {
	runtime, source := s.prepare(t, service, role, part, settings)
	var output transcript
	if _, err := runtime.Build(t.Context(), source, &output); err != nil {
		t.Fatalf("%v\n%s", err, output.text)
	}
	return runtime
}

// transcript is output that can be read while it is written.
type transcript struct {
	sync.Mutex
	text string
}

func (o *transcript) Write(data []byte) (int, error) {
	o.Lock()
	defer o.Unlock()
	o.text += string(data)
	return len(data), nil
}

func (o *transcript) holds(text string) bool {
	o.Lock()
	defer o.Unlock()
	return strings.Contains(o.text, text)
}

type started struct {
	*runtimes.Instance
	output *transcript
	stop   func() error
}

func start(t *testing.T, runtime runtimes.Runtime, secrets map[string]string) started {
	output := &transcript{}
	instance, err := runtime.Start(t.Context(), secrets, output)
	testkit.Must(t, err)
	s := started{instance, output, sync.OnceValue(instance.Stop)}
	t.Cleanup(func() { _ = s.stop() })
	return s
}

func (s started) healthy(t *testing.T) started {
	testkit.EventuallyEqual(t, nil, func() error { return s.Check(t.Context()) })
	return s
}

func (s started) get(path string) string {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + s.Address + path)
	if err != nil {
		return "no answer"
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func buildsAndDiscards(t *testing.T, s subject) {
	runtime, source := s.prepare(t, "web", "web", "v1", web())
	state := func() string {
		digest, err := runtime.Digest(t.Context())
		present, unknown := runtime.Present(t.Context())
		testkit.Must(t, errors.Join(err, unknown))
		return fmt.Sprint(present, " ", digest)
	}
	testkit.Equal(t, state(), "false ")
	var output transcript
	digest, err := runtime.Build(t.Context(), source, &output)
	testkit.Must(t, err)
	testkit.Equal(t, output.holds("compiling v1"), true)
	testkit.Equal(t, state(), "true "+digest)
	other, err := s.build(t, "web", "web", "v2", web()).Digest(t.Context())
	testkit.Must(t, err)
	testkit.Equal(t, other == digest, false)
	testkit.Must(t, runtime.Discard(t.Context()))
	testkit.Equal(t, state(), "false ")
}

func aBuildFails(t *testing.T, s subject) {
	runtime, source := s.prepare(t, "web", "web", "v1 build-fails", web())
	var output transcript
	_, err := runtime.Build(t.Context(), source, &output)
	testkit.Equal(t, err != nil && output.holds("syntax error on line 7"), true)
}

func aBuildIsCancelled(t *testing.T, s subject) {
	runtime, source := s.prepare(t, "web", "web", "v1 build-hangs", web())
	ctx, cancel := context.WithCancel(t.Context())
	var output transcript
	ended := make(chan error)
	go func() {
		_, err := runtime.Build(ctx, source, &output)
		ended <- err
	}()
	testkit.EventuallyEqual(t, true, func() bool { return output.holds("hanging") })
	cancel()
	testkit.Equal(t, errors.Is(<-ended, context.Canceled), true)
}

func twoRunSideBySide(t *testing.T, s subject) {
	old := start(t, s.build(t, "web", "web", "v1 strays", web()), nil).healthy(t)
	next := start(t, s.build(t, "web", "web", "v2", web()), nil).healthy(t)
	testkit.Equal(t, strings.HasPrefix(old.Address, "127.0.0.1:"), true)
	testkit.Equal(t, old.get("/")+next.get("/"), "v1v2")
	old.get("/write?uploads/photo")
	testkit.Must(t, old.stop())
	testkit.Equal(t, old.output.holds("web v1 is starting"), true)
	testkit.Equal(t, old.get("/")+", "+next.get("/read?uploads/photo"), "no answer, v1")
	next.get("/sicken")
	testkit.Equal(t, fmt.Sprint(next.Check(t.Context())), "GET /health gave 500")
}

func anExitIsSeen(t *testing.T, s subject) {
	instance := start(t, s.build(t, "web", "web", "v1", web()), nil).healthy(t)
	instance.get("/crash")
	select {
	case <-instance.Exited():
	case <-time.After(testkit.Timeout):
		t.Fatal("it still runs")
	}
	testkit.Equal(t, fmt.Sprintln(instance.Exit()), "false it exited (exit status 3)\n")
}

func checksByTCP(t *testing.T, s subject) {
	settings := runtimes.Settings{Listen: "127.0.0.1:1", Data: []string{"store", "spool"}, Health: runtimes.Health{TCP: true}}
	start(t, s.build(t, "db", "db", "v1", settings), nil).healthy(t)
	deaf := start(t, s.build(t, "db", "spool", "v2", settings), nil)
	testkit.Equal(t, deaf.Check(t.Context()) == nil, false)
	testkit.EventuallyEqual(t, nil, func() error { _, err := os.Stat(filepath.Join(s.root, "data", "db", "spool", "v2")); return err })
	testkit.Equal(t, deaf.Check(t.Context()) == nil, false)
}

func checksByACommand(t *testing.T, s subject) {
	settings := runtimes.Settings{Data: []string{"spool"}, Health: runtimes.Health{Command: []string{s.program, "probe", "spool/v1"}}}
	worker := start(t, s.build(t, "worker", "spool", "v1", settings), nil).healthy(t)
	testkit.Equal(t, worker.Address, "")
	testkit.Must(t, os.Remove(filepath.Join(s.root, "data", "worker", "spool", "v1")))
	testkit.Equal(t, strings.Contains(fmt.Sprint(worker.Check(t.Context())), "no such file"), true)
}

func sweepsOnlyItsOwn(t *testing.T, s subject) {
	runtime := s.build(t, "web", "web", "v1 strays", web())
	ours := start(t, runtime, nil).healthy(t)
	sibling := start(t, s.build(t, "web-2", "web", "v2", web()), nil).healthy(t)
	s.root = t.TempDir()
	namesake := start(t, s.build(t, "web", "web", "v3", web()), nil).healthy(t)
	testkit.Must(t, runtime.Sweep(t.Context()))
	testkit.Equal(t, ours.get("/")+sibling.get("/")+namesake.get("/"), "no answerv2v3")
}

func getsOnlyItsOwnValues(t *testing.T, s subject) {
	const secret = "two lines\nwith $HOME and \"quotes\""
	settings := web()
	settings.Env = map[string]string{"GREETING": "a b=c"}
	instance := start(t, s.build(t, "web", "web", "v1", settings), map[string]string{"API_KEY": secret}).healthy(t)
	environment := instance.get("/env")
	testkit.Equal(t, strings.Contains(environment, "GREETING=a b=c") && strings.Contains(environment, "API_KEY="+secret), true)
	testkit.Equal(t, strings.Contains(environment+instance.get("/read?build-env"), "must-not-be-inherited"), false)
}
