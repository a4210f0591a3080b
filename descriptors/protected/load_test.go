package protected_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func load(t *testing.T, repo *gittest.Repo, base, manifestPath string, scripts ...string) *protected.Set {
	t.Helper()
	set, err := protected.Load(t.Context(), repo.Repo, base, manifestPath, scripts...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// link commits a symbolic link, which needs no support from the file system.
func link(repo *gittest.Repo, path, target string) {
	repo.Write(map[string]string{".git/target": target})
	blob := repo.Git("hash-object", "-w", filepath.Join(repo.Dir, "target"))
	repo.Git("update-index", "--add", "--cacheinfo", "120000,"+blob+","+path)
	repo.Git("commit", "--quiet", "--message", "Link")
}

func TestTheBaseCommitDecides(t *testing.T) {
	repo := gittest.New(t)
	without := repo.Commit("Start", nil)
	with := repo.Commit("Protect", map[string]string{manifest.FileName: "version: 1\nprotected_paths: [deploy]"})
	repo.Commit("Unprotect", map[string]string{manifest.FileName: "version: 1"})

	expect(t, load(t, repo, without, ""), "fleet_manifest.yaml go.mod", "deploy/a")
	expect(t, load(t, repo, with, ""), "fleet_manifest.yaml go.mod deploy/a", "a")
	if _, err := protected.Load(t.Context(), repo.Repo, strings.Repeat("1", 40), ""); err == nil {
		t.Error("a commit that is not there gave rules")
	}
}

func TestManifestElsewhereAndScripts(t *testing.T) {
	repo := gittest.New(t)
	base := repo.Commit("Start", map[string]string{"ops/fleet.yml": "version: 1\nprotected_paths: [deploy]"})
	expect(t, load(t, repo, base, `.\ops\fleet.yml`, "./bin/test[1].sh"), "ops/fleet.yml deploy bin/test[1].sh bin", "ops/other.yml bin/test1.sh")
}

func TestUnusableManifestProtectsEverything(t *testing.T) {
	repo := gittest.New(t)
	everything := func(why string) {
		t.Helper()
		rule, _ := load(t, repo, "HEAD", "").Match("src/main.go")
		if rule.Source != protected.BrokenManifest || !strings.Contains(rule.Reason, why) {
			t.Errorf("want %q, got %v", why, rule)
		}
	}
	for why, text := range map[string]string{
		"empty": "", "line 2": "version: 1\nprotected_path: [a]", "newer": "version: 9", "larger": strings.Repeat("#", manifest.MaxBytes+1),
	} {
		repo.Commit("Break", map[string]string{manifest.FileName: text, "other.yaml": "version: 1"})
		everything(why)
	}
	link(repo, manifest.FileName, "other.yaml")
	everything("not an ordinary file")
}

func TestWhatAProtectedLinkLeadsToIsProtected(t *testing.T) {
	repo := gittest.New(t)
	for _, l := range [][2]string{
		{"Makefile", "build/rules"}, {"build/rules", "../common/real"},
		{".github", "ci"}, {"ci/script", "../tools/run"},
		{"go.mod", "via/mod"}, {"via", "modules/main"},
		{"go.sum", "deep/../sum"}, {"deep", "one/two"},
		{".envrc", "/outside"}, {".npmrc", "../outside"}, {".vscode", ".idea"}, {".idea", ".vscode"},
		{"latest", "docs/v2"},
	} {
		link(repo, l[0], l[1])
	}
	expect(t, load(t, repo, "HEAD", ""), "build/rules common/real ci/a tools/run via modules/main/mod deep one/sum", "build/other tools/other outside latest docs/v2/a")
}

func TestThisRepository(t *testing.T) {
	const root = "../.."
	files := map[string]string{}
	for _, name := range []string{"go.mod", manifest.FileName} {
		content, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(content)
	}
	const guarded = `selfdev/internal/gateway/gateway.go selfdev/audit/audit.go internal/event/event.go descriptors/protected/core.go descriptors/manifest/parse.go internal/git/git.go internal/secrets/secrets.go
		mailbox/signing/signing.go mailbox/letter/parse.go fleet/internal/mail/labels.go fleet/internal/mail/files.go fleet/internal/peers/trust.go cmd/fleet/internal/cli/trust.go
		mailbox/sealing/sealing.go mailbox/letter/envelope.go mailbox/route.go mailbox/envelopes.go mailbox/deliver.go mailbox/parcelupload.go
		mailbox/arrival.go mailbox/followup.go mailbox/outbox.go mailbox/parceldownload.go mailbox/receipts.go fleet/internal/mail/send.go fleet/internal/mail/batch.go
		fleet/internal/mail/sealing.go fleet/internal/peers/sealing.go fleet/internal/local/sealingkey.go fleet/internal/jobs/answer.go fleet/settings/table.go
		fleet/internal/local/secrets.go fleet/internal/publish/publish.go fleet/internal/serial/marks.go fleet/internal/jobs/ledger fleet/internal/jobs/intake.go
		fleet/internal/jobs/action/file.go fleet/internal/jobs/selfdev/order.go fleet/internal/jobs/deploy/job.go fleet/machine.go fleet/child.go watcher/deploy.go watcher/internal/proxy/proxy.go`
	for path := range strings.FieldsSeq(guarded) {
		if _, err := os.Stat(filepath.Join(root, path)); err != nil {
			t.Errorf("guarded code has moved, so the core must follow it: %v", err)
		}
	}
	repo := gittest.New(t)
	expect(t, load(t, repo, repo.Commit("Copy", files), ""), guarded+" scripts/test .ci/run .golangci.yml", "README.md docs/commands.md descriptors/rank.go fleet/internal/until/until.go")
	expect(t, load(t, repo, repo.Commit("Empty the manifest", map[string]string{manifest.FileName: "version: 1"}), ""), guarded, "")
	expect(t, load(t, repo, repo.Commit("Be another", map[string]string{"go.mod": "module example.com/x\nrequire github.com/fleetpost/fleetpost v1.0.0\n"}), ""), "", guarded)
}
