package protected_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// expect takes paths with spaces between them.
func expect(t *testing.T, set *protected.Set, closed, open string) {
	t.Helper()
	for path := range strings.FieldsSeq(closed) {
		if rule, is := set.Match(path); !is || rule.Source == protected.BadPath {
			t.Errorf("no rule protects %+q", path)
		}
	}
	for path := range strings.FieldsSeq(open) {
		if err := set.Check(path); err != nil {
			t.Error(err)
		}
	}
}

func from(t *testing.T, text string) *protected.Set {
	t.Helper()
	m, err := manifest.Parse([]byte("version: 1\n" + text))
	if err != nil {
		t.Fatal(err)
	}
	return protected.New(m)
}

func TestCore(t *testing.T) {
	set := protected.New(nil)
	expect(t, set, `fleet_manifest.yaml config.env sub/config.env
		.github/workflows/ci.yml .gitea/workflows/a.yml .forgejo/x .gitlab-ci.yml .ci/run Jenkinsfile CODEOWNERS docs/CODEOWNERS
		.gitattributes a/.gitignore .gitmodules .husky/pre-commit
		go.mod tools/go.sum vendor/a/b.go web/package.json web/node_modules/a/index.js requirements-dev.txt requirements/test.txt pyproject.toml
		Cargo.toml build.rs Makefile GNUmakefile api/Dockerfile Dockerfile.dev docker-compose.prod.yml compose.yaml build.gradle.kts
		.claude/settings.json .mcp.json AGENTS.md CLAUDE.local.md .vscode/tasks.json .devcontainer/devcontainer.json .envrc`,
		`main.go README.md docs/makefile-tips.md src/vendor/a.go src/setup.py go.mod.txt config.env.example tests/test_a.py .editorconfig selfdev/a.go`)
}

func TestSpellings(t *testing.T) {
	expect(t, from(t, "protected_paths: [/caf\u00e9, /re\u0301sume\u0301, /Straße, deploy/keys]"),
		`./go.mod .//go.mod go.mod/ GO.MOD .GitHub\Workflows\ci.yml deploy\keys\a DEPLOY/./Keys ｇo.mod`+
			" cafe\u0301 CAF\u00c9/a r\u00e9sum\u00e9 STRASSE Ma\u212aefile go.\u017fum Makef\u0131le",
		"cafe resume deploy/keys2")
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, closed, open string }{
		{"secrets", "secrets a/secrets a/secrets/b", "secrets.go my-secrets"},
		{"secrets/", "secrets a/secrets/b", "a"},
		{"/secrets", "secrets secrets/b", "a/secrets"},
		{"./secrets", "secrets/b", "a/secrets"},
		{"*.tf", "a.tf x/y/.tf", "a.tfvars"},
		{"deploy/**", "deploy deploy/a/b", "a/deploy/b deployment"},
		{"deploy/*.sh", "deploy/a.sh", "deploy/a/b.sh deploy/a.txt"},
		{"**/auth/*.go", "auth/a.go x/y/auth/a.go", "x/auth/a.md x"},
		{"{infra,ops}/prod", "infra/prod/a ops/prod infra ops", "ops/test dev/prod"},
		{"[^a-z]*.sql", "1.sql A.sql", "a.sql"},
		// A link or a submodule in place of a folder would redirect what lies under it.
		{"a/b/c.txt", ". a a/b", "a/x a/b/x"},
		{"envs/*/keys", "envs envs/prod/keys", "envs/prod/notes"},
		{".", "a b/c", ""},
		{"/", "a b/c", ""},
	} {
		t.Run(c.pattern, func(t *testing.T) { expect(t, from(t, "protected_paths: ['"+c.pattern+"']"), c.closed, c.open) })
	}
}

func TestServices(t *testing.T) {
	set := from(t, `services:
  pay: {path: "apps/[pay]", protected: true, process: {run: [a]}}
  web: {path: apps/web, process: {run: [a]}}
  db: {protected: true, container: {image: a}}`)
	expect(t, set, "apps apps/[pay] Apps/[PAY]/a.go", "apps/p apps/web/a.go x/apps/[pay]/a.go")
	err := set.Check("apps/[pay]/a.go")
	if !fault.Is(err, fault.Refused) || !strings.Contains(err.Error(), "the protected service pay") {
		t.Errorf("got %v", err)
	}
	expect(t, from(t, "services: {all: {protected: true, process: {run: [a]}}}"), "a b/c", "")
}

func TestTheInputsOfAProtectedService(t *testing.T) {
	const services = `services:
  db: {path: db, protected: true, inputs: [libs/storage, schema.sql], RUNS}
  web: {path: web, inputs: [libs/pages], process: {run: [./web]}}
`
	set := from(t, strings.Replace(services, "RUNS", "process: {run: [./db]}", 1))
	expect(t, set, "db/main.go libs/storage/disk.go schema.sql libs", "libs/pages/page.go libs/storage2/a.go web/schema.sql")
	expect(t, from(t, strings.Replace(services, "RUNS", "container: {}", 1)), ".dockerignore libs/storage/disk.go", "libs/pages/page.go")
}
