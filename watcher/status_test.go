//go:build unix

package watcher_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

func TestStatusNamesTheCommitThatLastChangedTheSource(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	root := r.commit("v0", proven)
	changed := r.commit("v1", proven)
	r.repo.Commit("Write a page", map[string]string{"README": "hello"})
	deployed := r.commit("v1", proven, "overrides: {edge: {env: {GREETING: private}}}")
	testkit.Must(t, r.tryDeploy(nil))
	commits := func() string { return r.service().Commit + " " + r.service().SourceCommit }
	testkit.Equal(t, commits(), deployed+" "+changed)
	testkit.Equal(t, r.status().Repository, root)

	// A change that is not deployed is not the live release's.
	r.configure(func(c *watcher.Config) { c.Follow = false })
	settings := r.commit("v1", onTrial, "overrides: {edge: {env: {GREETING: private}}}")
	r.follows("")
	testkit.Equal(t, commits(), deployed+" "+changed)
	testkit.Must(t, r.tryDeploy(nil))
	testkit.Equal(t, commits(), settings+" "+settings)

	// The keeper goes back with no turn.
	r.get("/crash")
	testkit.EventuallyEqual(t, deployed+" "+changed, commits)

	reverted := r.commit("v1", proven, "overrides: {edge: {env: {GREETING: private}}}")
	r.follows("")
	testkit.Equal(t, commits(), deployed+" "+reverted)
}

func TestStatusNamesTheSecretsThatTheMachineLacks(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *watcher.Config) { c.Follow = false })
	missing := func() string { return fmt.Sprint(r.status().MissingSecrets) }
	testkit.WriteFile(t, r.config.SecretsFile, "API_KEY=the-first-key")
	r.ship("v1", proven, "secrets: [API_KEY]")
	testkit.Equal(t, missing(), "[]")

	r.repo.Commit("Add services", map[string]string{"mailer/part": "m1", "fleet_manifest.yaml": manifestOf(
		r.entry("web", r.address, proven, "secrets: [SALT]"),
		r.entry("mailer", "127.0.0.1:1", proven, "secrets: [SMTP_USER, SMTP_PASSWORD]"),
		r.entry("reports", "127.0.0.1:2", proven, "secrets: [ELSEWHERE]", "machines: [staging]"),
	)})
	r.follows("")
	testkit.Equal(t, missing(), "[{mailer [SMTP_PASSWORD SMTP_USER]} {web [SALT]}]")

	// The file counts as it is now, also for the live release.
	testkit.WriteFile(t, r.config.SecretsFile, "SALT=the-new-salt\nSMTP_USER=the-postmaster\nSMTP_PASSWORD=")
	testkit.Equal(t, missing(), "[{mailer [SMTP_PASSWORD]} {web [API_KEY]}]")
	published, err := json.Marshal(r.status())
	testkit.Must(t, err)
	testkit.Equal(t, strings.Contains(string(published), "the-"), false)
}
