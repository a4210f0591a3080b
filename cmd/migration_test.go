package cmd_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestAJobThatIsKilledInItsMigrationSaysSoAndIsNotRunAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	s.commit("two", "1h")
	s.edge.put("migrations", "")
	s.edge.put("hold-migration", "")
	s.repo.Commit("Migrate", map[string]string{
		"web/migrate":         fmt.Sprintf("echo ran >> %[1]q/migrations; while [ -e %[1]q/hold-migration ]; do sleep 0.1; done", s.edge.home),
		"fleet_manifest.yaml": testkit.ReadFile(t, filepath.Join(s.repo.Path, "fleet_manifest.yaml")) + "    migrate: [sh, migrate]\n",
	})
	job := s.ask("deploy", "--ref", "main")
	s.edge.sync()
	testkit.Eventually(t, "the migration to start", func() bool { return s.edge.get("migrations") != "" })
	s.edge.killWorker()

	wantJob(t, s.learn(job), fleet.JobFailed, fault.CutOff, "the migration of web was cut off", "check the data")
	s.edge.set("WATCHER_FOLLOW", "true")
	s.edge.work()
	s.edge.fleet("services").exits(0).says("the migration of web was cut off")
	s.serves("one")
	testkit.Equal(t, s.edge.get("migrations"), "ran\n")
}
