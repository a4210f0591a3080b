//go:build unix

package runtimes_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

func runsACommandOnce(t *testing.T, s subject) {
	settings := web()
	settings.Env = map[string]string{"GREETING": "hello"}
	runtime := s.build(t, "web", "web", "v1", settings)
	live := start(t, runtime, nil).healthy(t)
	var output transcript
	command := []string{s.program, "do", "say=$GREETING $API_KEY", "append=uploads/note", "stray", "exit=7"}
	code, err := runtime.Once(t.Context(), command, map[string]string{"API_KEY": "sesame"}, &output)
	testkit.Must(t, err)
	testkit.Equal(t, code, 7)
	testkit.Equal(t, output.holds("hello sesame\n"), true)
	testkit.Equal(t, live.get("/read?uploads/note"), "v1 ")

	_, err = runtime.Once(t.Context(), []string{"no-such-program"}, nil, &output)
	testkit.Equal(t, err != nil && strings.Contains(err.Error(), "no-such-program"), true)
	left, err := os.ReadDir(filepath.Join(s.root, "once"))
	testkit.Must(t, err)
	testkit.Equal(t, len(left), 0)
}

func aCommandIsCancelled(t *testing.T, s subject) {
	runtime := s.build(t, "web", "web", "v1", web())
	ctx, cancel := context.WithCancel(t.Context())
	var output transcript
	ended := make(chan error)
	go func() {
		_, err := runtime.Once(ctx, []string{s.program, "do", "alone=uploads", "stray", "say=begun", "await=uploads/go", "say=spared", "hang"}, nil, &output)
		ended <- err
	}()
	testkit.EventuallyEqual(t, true, func() bool { return output.holds("begun") })
	testkit.Must(t, errors.Join(runtime.Sweep(t.Context()), runtimes.EndAbandoned(t.Context(), s.root)))
	testkit.Must(t, os.WriteFile(filepath.Join(s.root, "data", "web", "uploads", "go"), nil, 0o644))
	testkit.EventuallyEqual(t, true, func() bool { return output.holds("spared") })
	cancel()
	testkit.Equal(t, errors.Is(<-ended, context.Canceled), true)
	code, err := runtime.Once(t.Context(), []string{s.program, "do", "alone=uploads"}, nil, &output)
	testkit.Must(t, err)
	testkit.Equal(t, code, 0)
}

func aCommandReachesOtherContainers(t *testing.T, s subject) {
	replaced := web()
	replaced.Replace = true
	own := s.build(t, "db", "web", "v1", replaced)
	start(t, own, nil).healthy(t)
	testkit.Must(t, start(t, s.build(t, "api", "web", "v2", web()), nil).healthy(t).TakeName(t.Context(), true))
	var output transcript
	code, err := own.Once(t.Context(), []string{s.program, "do", "get=db:8080", "get=api:8080"}, nil, &output)
	testkit.Must(t, err)
	testkit.Equal(t, output.text, "got v1\ngot v2\n")
	testkit.Equal(t, code, 0)
}
