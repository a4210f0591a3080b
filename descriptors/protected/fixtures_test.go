package protected_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func TestOnlyDependencyFilesAreOpenAsFixtures(t *testing.T) {
	expect(t, from(t, "protected_paths: [testdata/golden]"),
		`package.json testdata.d/package.json my-testdata/go.mod vendor/a/testdata/go.mod node_modules/a/fixtures/b/index.js
		testdata/.gitattributes testdata/a/.gitignore testdata/a/.gitlab-ci.yml .github/testdata/package.json testdata/a/.claude/settings.json
		testdata/a/fleet_manifest.yaml testdata/golden/package.json`,
		`testdata/app/package.json a/testdata/go.mod tests/fixtures/requirements.txt src/__fixtures__/a/node_modules/b/index.js testdata/a/Dockerfile`)
}

func TestAFixtureThatTheProjectUsesIsNoFixture(t *testing.T) {
	repo := gittest.New(t)
	repo.Commit("Start", map[string]string{
		"go.mod":                   "module a\nreplace b => ./testdata/b\n",
		"sub/Makefile":             "include $(CURDIR)/testdata/rules.mk\n",
		"web/package.json":         `{"workspaces": ["packages/*", "apps/**", "!**/testdata/**"], "scripts": {"format": "prettier **/*.json"}}`,
		"rust/Cargo.toml":          "[workspace]\nmembers = [\"crates/*\"]\n",
		".github/workflows/ci.yml": "branches: ['**']\nrun: npm ci --prefix e2e/fixtures/site\n",
		manifest.FileName:          "version: 1\nservices: {demo: {path: testdata/demo, process: {run: [a]}}}",
		"main_test.go":             `const fixture = "testdata/app/package.json"`,
		"testdata/app/go.mod":      "replace c => ../../testdata/c\n",
	})
	link(repo, "Makefile", "testdata/real/Makefile")
	expect(t, load(t, repo, "HEAD", "", "testdata/run/Makefile"),
		`testdata/b/go.mod TestData/B/sub/Makefile sub/testdata/rules.mk web/packages/fixtures/package.json web/apps/a/testdata/b/package.json
		rust/crates/fixtures/build.rs e2e/fixtures/site/package.json testdata/demo/Dockerfile testdata/real/Makefile testdata/run/Makefile`,
		`testdata/app/package.json testdata/c/go.mod testdata/go.mod sub/testdata/other.mk web/packages/a/testdata/b/package.json e2e/fixtures/other/package.json`)
}
