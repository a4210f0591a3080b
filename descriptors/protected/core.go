package protected

// ownModule is how Fleetpost's own repository is recognised.
const ownModule = "github.com/fleetpost/fleetpost"

// group is patterns that are protected for one reason.
type group struct {
	reason   string
	patterns []string
}

const (
	manifestReason = "the manifest"
	ciReason       = "a CI definition"
	// dependencyReason marks the only rules that do not hold for a test's fixture.
	dependencyReason = "a dependency or build file"
)

// core is protected in every repository.
var core = []group{
	{manifestReason, []string{"fleet_manifest.{yaml,yml}"}},
	{"Fleetpost's settings", []string{"config.env", ".fleetpost"}},
	{ciReason, []string{
		"/.github", "/.gitea", "/.forgejo", "/.gitlab", ".gitlab-ci.{yml,yaml}", "/.ci", "/.circleci", "/.buildkite",
		"/.woodpecker", "/.woodpecker.{yml,yaml}", "/.drone.{yml,yaml,star,jsonnet}", "/.travis.yml", "/.cirrus.{yml,star}",
		"/.builds", "/.build.yml", "/.semaphore", "/.teamcity", "/.tekton", "/{,.}appveyor.yml", "Jenkinsfile*",
		"{,.}azure-pipelines*", "bitbucket-pipelines.yml", "cloudbuild.{yml,yaml,json}", "buildspec.{yml,yaml}", "/action.{yml,yaml}",
		"/.mergify.yml", "/{,.}renovate{,rc}{,.json,.json5}",
	}},
	{"the list of code owners", []string{"CODEOWNERS"}},
	{"one of git's own files or hooks", []string{
		".gitattributes", ".gitignore", ".gitmodules", ".gitconfig", ".git-blame-ignore-revs", ".mailmap", ".lfsconfig",
		".githooks", ".husky", ".pre-commit-config.{yaml,yml}", "{,.}lefthook*",
	}},
	{dependencyReason, []string{
		"go.{mod,sum,work,work.sum}", "/vendor", "node_modules",
		"package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", "yarn.lock", ".yarnrc{,.yml}", ".yarn", ".pnp.*",
		"pnpm-{lock,workspace}.yaml", ".pnpmfile.*", "bun.{lock,lockb}", "bunfig.toml", "deno.{json,jsonc,lock}", "binding.gyp",
		"pyproject.toml", "/setup.py", "setup.cfg", "*requirements*.{txt,in}", "**/requirements/*.{txt,in}", "constraints*.txt", "Pipfile{,.lock}",
		"{poetry,pdm,uv}.{lock,toml}", "pylock*.toml", "pip.conf", "environment.{yml,yaml}", "tox.ini", "noxfile.py", "pytest.ini",
		"Cargo.{toml,lock}", "build.rs", ".cargo", "rust-toolchain{,.toml}",
		"Gemfile{,.lock}", "*.gemspec", "Rakefile", "composer.{json,lock}", "mix.{exs,lock}", "pubspec.{yaml,lock}",
		"pom.xml", ".mvn", "{mvnw,gradlew}{,.cmd,.bat}", "*.gradle{,.kts}", "gradle.properties", "/gradle", "*.sbt",
		"*.{cs,fs,vb}proj", "Directory.*.{props,targets}", "nuget.config", "packages.lock.json",
		"/Package.swift", "Package.resolved", "Podfile{,.lock}", "build.zig{,.zon}",
		"{,GNU}Makefile", "*.mk", "Makefile.{am,in}", "configure.ac", "CMakeLists.txt", "*.cmake", "meson.build", "conanfile.*", "vcpkg.json",
		"{,.}justfile", "Taskfile*.{yml,yaml}", "magefile.go", "*.{bazel,bzl}", ".bazelrc", "{flake,shell,default}.nix", "flake.lock",
		"{Docker,Container}file{,.*}", "*.Dockerfile", ".dockerignore", "{,docker-}compose{,.*}.{yml,yaml}", ".goreleaser.{yml,yaml}",
	}},
	{"an agent's or editor's settings, which can run commands", []string{
		".claude", ".mcp.json", ".codex", ".agents", ".cursor", ".gemini", ".windsurf", ".continue", ".roo", ".kiro", ".amazonq",
		".opencode", "opencode.{json,jsonc}", ".aider*", "{AGENTS,CLAUDE,GEMINI}{,.*}.md", ".{cursor,windsurf,cline}rules",
		".vscode", "*.code-workspace", ".idea", ".run", ".zed", ".helix", ".devcontainer{,.json}", ".gitpod.yml",
		".envrc", "{,.}mise{,.*}.toml", ".tool-versions", ".dir-locals.el", ".{exrc,vimrc,nvimrc,nvim.lua,lazy.lua}",
	}},
}

// ownCore is also protected in Fleetpost's own repository.
var ownCore = []group{
	{"the code of Fleetpost's guards", []string{
		"/selfdev", "/descriptors/{protected,manifest}", "/internal/{dotenv,duration,event,git,lazyregexp,lists,logfile,plaintext,proc,safeguard,secrets,userpath}",
		"/fleet/settings", "/fleet/internal/{layout,local}", "/fleet/internal/mail/files*", "/cmd/fleetpost-mcp", "/{fleet,cmd}/**/*selfdev*",
	}},
	{"the code of Fleetpost's signatures", []string{"/mailbox/{signing,letter}", "/descriptors/machine*", "/fleet/internal/{membership,peers,publish}", "/fleet/{join,leave}*", "/cmd/**/{ask,join,roster}*", "/mailbox/remote/{address,keep,pack,place,portable,unpack}*", "/fleet/internal/mail/labels*"}},
	{"the code that seals Fleetpost's mail", []string{"/mailbox/{sealing,arrival*,deliver*,envelopes*,followup*,outbox*,parcel{up,down}load*,receipts*,reseal*,route*}", "/fleet/internal/mail/{batch,sealing,send}*"}},
	{"the code that decides which mail wakes an agent", []string{"/fleet/internal/{agents,alerts,connect}", "/fleet/internal/mail/{arrivals,inbox,shellanswers}*", "/mailbox/replies*", "/internal/agentname", "/cmd/**/hook*", "/fleet/{cancel,poll}*"}},
	{"the code of Fleetpost's grants", []string{"/{fleet,cmd}/**/{trust,grant,job,ledger,action,worker}*", "/fleet/{machine,cycle,child}*", "/fleet/internal/serial", "/descriptors/action*", "/internal/statefile"}},
	{"the code of Fleetpost's watcher", []string{"/watcher", "/{fleet,cmd}/**/{watcher,deploy,outcomes}*"}},
}
