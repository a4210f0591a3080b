package cmd_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// sharesGoCache gives the machine's builds this test's cache. In homes of their own, each would compile the standard library.
func (m *machine) sharesGoCache() {
	program := testkit.Need(m.t, "go")
	cache, err := exec.Command(program, "env", "GOCACHE").Output()
	testkit.Must(m.t, err)
	dir := m.t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nGOCACHE=%q CGO_ENABLED=0 GOFLAGS=-buildvcs=false exec %q \"$@\"\n", strings.TrimSpace(string(cache)), program)
	testkit.Must(m.t, os.WriteFile(filepath.Join(dir, "go"), []byte(script), 0o700))
	m.env = append(m.env, "PATH="+strings.Join([]string{dir, bin, os.Getenv("PATH")}, string(os.PathListSeparator)))
}

func TestTheWorkedExampleOfTheDeployingPage(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "sh")
	const sample = "../watcher/testdata/gallery"
	page := testkit.ReadSection(t, "../docs/deploying.md", "A worked example")
	testkit.Equal(t, page.Block("yaml", 0), testkit.ReadFile(t, sample+"/fleet_manifest.yaml"))

	edge, repo, web := join(t, loopback.Local(t), "edge"), gittest.New(t), testkit.FreeAddress(t)
	t.Cleanup(edge.shutDown)
	edge.sharesGoCache()
	edge.put("secrets.env", "DB_PASSWORD="+serviceSecret+"\n")
	edge.set("REPO_REMOTE", repo.Path)
	edge.set("WATCHER_SECRETS_FILE", "~/secrets.env")
	testkit.Must(t, os.CopyFS(repo.Path, os.DirFS(sample)))
	onFreePorts := strings.NewReplacer("127.0.0.1:8081", web, "127.0.0.1:8082", testkit.FreeAddress(t))
	repo.Commit("Begin", map[string]string{"fleet_manifest.yaml": onFreePorts.Replace(page.Block("yaml", 0))})

	// typed runs a command that the page has.
	typed := func(command string) *run {
		t.Helper()
		testkit.Equal(t, strings.Contains(page.Block("sh", 0)+page.Block("sh", 1), "fleet "+command+" "), true)
		return edge.fleet(strings.Fields(command)...).exits(0)
	}
	request := func(method, path string) string {
		t.Helper()
		request, err := http.NewRequest(method, "http://"+web+path, nil)
		testkit.Must(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		testkit.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testkit.Must(t, err)
		return string(body)
	}
	frontPage := func() string { return request(http.MethodGet, "/") }

	typed("deploy --ref main").says("made the table photos")
	testkit.Equal(t, request(http.MethodPut, "/cat.jpg"), "")
	testkit.EventuallyEqual(t, "photos:\ncat.jpg\n", frontPage)
	repo.Git("tag", "v1")

	const schema = "libs/shared/schema.go"
	repo.Commit("Add thumbnails", map[string]string{schema: strings.Replace(testkit.ReadFile(t, sample+"/"+schema), `"photos"`, `"photos", "thumbnails"`, 1)})
	typed("plan").says("db (protected): unchanged", "web: update", "worker: update", "Add thumbnails", "the deploy will run its migration: ./web migrate")
	thumbnails := edge.local("watcher", "data", "db", "tables", "thumbnails")
	_, err := os.Stat(thumbnails)
	testkit.Equal(t, os.IsNotExist(err), true)
	typed("deploy --ref main").says("made the table thumbnails")
	testkit.EventuallyEqual(t, "photos:\ncat.jpg\nthumbnails:\ncat.jpg\n", frontPage)

	typed("rollback --ref v1")
	testkit.Equal(t, request(http.MethodPut, "/dog.jpg"), "")
	testkit.EventuallyEqual(t, "photos:\ncat.jpg\ndog.jpg\n", frontPage)
	testkit.Equal(t, testkit.ReadFile(t, thumbnails), "cat.jpg\n")
	live := map[string]int{}
	for _, service := range document[fleet.Services](edge.fleet("services", "--json").exits(0)).Services {
		live[service.Name] = service.Release
	}
	testkit.DeepEqual(t, live, map[string]int{"db": 1, "web": 2, "worker": 3})
	logs := edge.fleet("logs", "--service", "web").exits(0)
	logs.says("web[2] made the table photos", "web[4] made the table thumbnails")
	testkit.Equal(t, strings.Count(logs.stdout.String(), "running the migration"), 2)
}
