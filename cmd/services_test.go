package cmd_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func (m *machine) services(args ...string) fleet.Services {
	m.t.Helper()
	return document[fleet.Services](m.fleet(append([]string{"services", "--json"}, args...)...).exits(0))
}

func TestServicesTellsWhereMachinesDiffer(t *testing.T) {
	t.Parallel()
	s := newTeamSite(t)
	deploy := func(m *machine) {
		wantJob(t, s.collect(s.laptop.job(0, "deploy", "--bundle", "--to", m.name, "-C", s.repo.Path), m), fleet.JobSucceeded, "")
	}
	// sees waits, since a keeper may be publishing its news.
	sees := func(want string) {
		t.Helper()
		testkit.EventuallyEqual(t, want, func() (versions string) {
			for _, m := range append(s.members, s.laptop) {
				m.sync()
			}
			for _, summary := range s.laptop.services().Summary {
				versions += fmt.Sprint(summary.Differs)
				for _, v := range summary.Versions {
					versions += fmt.Sprintf(", %d on %v", len(v.Commits), v.Machines)
				}
			}
			return versions
		})
	}
	s.commit("one")
	deploy(s.members[0])
	s.repo.Commit("Write a page", map[string]string{"README": "hello"})
	deploy(s.members[1])
	sees("false, 2 on [edge-1 edge-2]")
	s.laptop.fleet("services").exits(0).says("worker   same", "No secret is missing or outdated.")

	s.commit("two")
	deploy(s.members[1])
	sees("true, 1 on [edge-1], 1 on [edge-2]")
	s.laptop.fleet("services").exits(0).says("worker   differs")

	testkit.Equal(t, len(s.laptop.services("--to", "edge-*").Watchers), 2)
	testkit.Equal(t, len(s.laptop.services("--to", "edge-1", "--to", "edge-2").Watchers), 2)
	testkit.Equal(t, s.laptop.services("--to", "*-2").Summary[0].Differs, false)
	testkit.Equal(t, document[fleet.Releases](s.laptop.fleet("releases", "--to", "*-2", "--json").exits(0)).Total, 2)
	for selector, want := range map[string]string{
		"edge-1,edge-idle": "edge-idle has no deploy watcher", "*-idle": `no machine of "*-idle" has a deploy watcher`, "db-*": "matches no machine", "edge-3": "no machine is called",
	} {
		s.laptop.fleet("services", "--to", selector).exits(exitError).says(want)
	}
}

func TestServicesNamesMissingAndOutdatedSecrets(t *testing.T) {
	t.Parallel()
	s := liveSite(t)
	s.edge.put("secrets.env", "TOKEN=the-services-next-secret\n")
	s.repo.Commit("Add a mailer", map[string]string{
		"fleet_manifest.yaml": testkit.ReadFile(t, filepath.Join(s.repo.Path, "fleet_manifest.yaml")) + "  mailer: {process: {run: [./mailer]}, secrets: [SMTP_PASSWORD]}\n",
	})
	testkit.EventuallyEqual(t, "[{SMTP_PASSWORD [edge]}][{TOKEN [edge]}]", func() (secrets string) {
		s.edge.work()
		s.laptop.sync()
		if summary := s.laptop.services().Summary; len(summary) == 2 {
			secrets = fmt.Sprintf("%v%v", summary[0].MissingSecrets, summary[1].OldSecrets)
		}
		return secrets
	})
	s.laptop.fleet("services").exits(0).says("mailer lacks the secret SMTP_PASSWORD on edge.", "web runs with an outdated TOKEN on edge.")
	testkit.Equal(t, strings.Contains(testkit.ReadFile(t, shared(s.remote, "edge", mailbox.DescriptorFile)), "the-services"), false)
}

func TestServicesOfTwoHundredMachinesFitAScreen(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop := join(t, remote, "laptop")
	key, err := signing.LoadOrCreate(filepath.Join(t.TempDir(), "key"))
	testkit.Must(t, err)
	page := mailbox.Digest([]byte("page"))
	for i := range 200 {
		name, web := fmt.Sprintf("web-%03d", i), descriptors.Service{Name: "web", State: descriptors.ServiceRunning, Release: 1, Commit: strings.Repeat("a", 40)}
		var missing []descriptors.MissingSecrets
		switch {
		case i == 7:
			web.Commit, web.State = strings.Repeat("b", 40), descriptors.ServiceDegraded
		case i == 8:
			web.OldSecrets = []string{"TOKEN\x1b[2J"}
		case i < 20:
			missing = []descriptors.MissingSecrets{{Service: "web", Secrets: []string{"SALT"}}}
		case i < 60:
			web.Commit = fmt.Sprintf("c%d", i)
		}
		descriptor, err := descriptors.Machine{
			Name: name, Key: key.Public(), Published: time.Now(), CapabilitiesSHA256: page, InventorySHA256: page,
			Deployment: &descriptors.Deployment{Branch: "main", Services: []descriptors.Service{web}, MissingSecrets: missing},
		}.Sign(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
		testkit.Must(t, err)
		testkit.WriteFile(t, shared(remote, name, mailbox.DescriptorFile), string(descriptor))
		testkit.WriteFile(t, shared(remote, name, "capabilities.md"), "page")
		testkit.WriteFile(t, shared(remote, name, "inventory.md"), "page")
		testkit.WriteFile(t, shared(remote, ".pulse", name+"."+mailbox.Digest(descriptor)), "pulse")
	}
	laptop.sync()
	r := laptop.fleet("services").exits(0)
	r.says("200 watchers", "web-007: web is degraded", "differs  aaaaaaaaaaaa", "  159  ", "bbbbbbbbbbbb", "lacks the secret SALT on web-000", "and 13 more", "on web-008")
	if said := r.stdout.String(); strings.Count(said, "\n") > 20 || strings.Contains(said, "\x1b") {
		t.Errorf("it is too long, or steers the terminal:\n%s", said)
	}
	laptop.fleet("services", "--all").exits(0).says("web-199 deploys main")
	testkit.Equal(t, len(laptop.services().Summary[0].Versions), 42)
}
