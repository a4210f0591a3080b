package settings

import (
	"slices"
	"strings"
)

// The keys that code outside the table refers to.
const (
	keyRemote    = "RCLONE_REMOTE"
	keyCoordDir  = "COORD_DIR"
	keyMachine   = "MACHINE_NAME"
	keyLocalRoot = "LOCAL_ROOT"
	keyManifest  = "FLEET_MANIFEST_PATH"
)

// role is a set of the parts of Fleetpost that use a setting. A bad value stops only those parts.
type role int

const (
	mail role = 1 << iota
	watcher
	selfDev
)

// setting is one row of the table.
type setting struct {
	key   string
	roles role
	// read checks the value and stores it. It gets fallback in place of an empty one.
	read     func(value)
	fallback string
	// about and example are for the keys that `fleet init` writes into a new file.
	about, example string
	// startsProgram keeps a checkout's config.env from setting the key. A key with one of our prefixes needs no flag.
	startsProgram bool
	// guards takes the key from the user's own file even where a checkout's config.env is used.
	guards bool
	// restricts makes a typo in the key an error, because the default allows more.
	restricts bool
	// foreign marks a name that other programs' files use too, so it is no sign of a file meant for Fleetpost.
	foreign bool
}

// table lists every setting, apart from the RCLONE_* keys that are passed on to rclone. Rows are read in order.
func (r *reader) table() []setting {
	m, w, d := &r.mail, &r.watcher, &r.selfDev
	return []setting{
		{key: keyRemote, roles: mail, read: func(v value) { r.remote = r.line(v) },
			example: "myremote:", about: "An rclone remote with its colon, or a local folder with its last slash."},
		{key: keyCoordDir, roles: mail, read: r.sharedFolder,
			example: DefaultCoordDir, about: "The shared folder. It is joined to RCLONE_REMOTE with nothing between."},
		{key: keyMachine, roles: mail, read: into(&m.Machine, r.machine),
			example: "laptop", about: "This machine's name, which no other machine of the fleet may have."},
		{key: "FLEET", roles: mail, read: into(&m.Fleet, r.otherMachines),
			example: "desktop server", about: "The other machines. Optional: they are also found in the shared folder."},
		{key: keyLocalRoot, roles: mail | selfDev, read: into(&m.LocalRoot, r.privatePath),
			fallback: "~/" + localRootName, about: "The local working folder."},
		{key: "MEMORY_DIR", roles: mail, read: into(&m.MemoryDir, r.path),
			example: "~/notes", about: "Markdown files whose descriptions are published as inventory.md. Optional."},
		{key: "TIMER_MINUTE", roles: mail, read: into(&m.TimerMinute, r.minute),
			fallback: "17", about: "The minute of the hourly cycle, 0 to 59."},
		{key: "SEAL", roles: mail, read: into(&m.Seal, r.seal), fallback: string(SealOn), guards: true, restricts: true, foreign: true},
		{key: "THREAD_LIMIT", roles: mail, read: into(&m.ThreadLimit, r.count), fallback: "30", guards: true, foreign: true},
		{key: "NOTIFY_COMMAND", roles: mail, read: r.notifyCommand, startsProgram: true, guards: true, foreign: true},
		{key: "ACTIONS_FILE", roles: mail, read: into(&m.ActionsFile, r.privatePath), startsProgram: true},

		{key: "REPO_REMOTE", roles: watcher, read: into(&w.Remote, r.repositoryOrBundle), startsProgram: true},
		{key: keyManifest, roles: watcher | selfDev, read: into(&w.ManifestPath, r.text)},
		{key: "WATCHER_BRANCH", roles: watcher, read: into(&w.Branch, r.text), restricts: true},
		{key: "WATCHER_FOLLOW", roles: watcher, read: into(&w.Follow, r.boolean), fallback: "true", restricts: true},
		{key: "WATCHER_NOTIFY", roles: watcher, read: into(&w.Notify, r.otherMachines)},
		{key: "WATCHER_GITHUB_TOKEN", roles: watcher, read: into(&w.Token, r.text)},
		{key: "WATCHER_SECRETS_FILE", roles: watcher, read: into(&w.SecretsFile, r.privatePath)},
		{key: "WATCHER_ALLOWED_SIGNERS", roles: watcher, read: into(&w.AllowedSigners, r.path), restricts: true},
		{key: "WATCHER_BUILD_TIMEOUT", roles: watcher, read: into(&w.BuildTimeout, r.timeout)},

		{key: "SELF_DEV_REPO_REMOTE", roles: selfDev, read: into(&d.Remote, r.repository)},
		{key: "SELF_DEV_BASE_BRANCH", roles: selfDev, read: into(&d.BaseBranch, r.text)},
		{key: "SELF_DEV_FORGE_URL", roles: selfDev, read: into(&d.ForgeURL, r.text)},
		{key: "GITHUB_REPO_FULL_NAME", roles: selfDev, read: into(&d.FullName, r.text)},
		{key: "SELF_DEV_GITHUB_TOKEN", roles: selfDev, read: into(&d.Token, r.text)},
		{key: "SELF_DEV_TEST_COMMAND", roles: selfDev, read: into(&d.TestCommand, command)},
		{key: "SELF_DEV_SETUP_COMMAND", roles: selfDev, read: into(&d.SetupCommand, command)},
		{key: "SELF_DEV_COMMANDS", roles: selfDev, read: into(&d.CommandsFile, r.privatePath)},
		{key: "SELF_DEV_TEST_TIMEOUT", roles: selfDev, read: into(&d.TestTimeout, r.timeout), fallback: "15m"},
		{key: "SELF_DEV_SANDBOX", roles: selfDev, read: into(&d.SandboxOff, r.isOff)},
		{key: "SELF_DEV_SANDBOX_PATHS", roles: selfDev, read: into(&d.ReadOnly, r.pathList)},
		{key: "SELF_DEV_MAX_ATTEMPTS", roles: selfDev, read: into(&d.MaxAttempts, r.count), fallback: "5"},
		{key: "SELF_DEV_MEMORY", roles: selfDev, read: into(&d.Memory, r.size)},
		{key: "SELF_DEV_DISK", roles: selfDev, read: into(&d.Disk, r.size)},

		{key: "SELF_DEV_PLANNER", roles: selfDev, read: into(&d.Planner, r.oneOf("openai", "openai-chat", "anthropic", "claude", "codex", "command"))},
		{key: "SELF_DEV_MODEL", roles: selfDev, read: into(&d.Model, r.text)},
		{key: "SELF_DEV_BASE_URL", roles: selfDev, read: into(&d.BaseURL, r.text)},
		{key: "OPENAI_API_KEY", roles: selfDev, read: into(&d.OpenAIKey, r.text), foreign: true},
		{key: "ANTHROPIC_API_KEY", roles: selfDev, read: into(&d.AnthropicKey, r.text), foreign: true},
		{key: "SELF_DEV_AGENT_COMMAND", roles: selfDev, read: into(&d.AgentCommand, command)},
		{key: "SELF_DEV_SERVERS", roles: selfDev, read: into(&d.ServersFile, r.privatePath)},
		{key: "SELF_DEV_ALLOW", roles: selfDev, read: into(&d.Allow, r.permissions)},
		{key: "SELF_DEV_MAX_STEPS", roles: selfDev, read: into(&d.MaxSteps, r.count), fallback: "100"},
		{key: "SELF_DEV_MAX_TOKENS", roles: selfDev, read: into(&d.MaxTokens, r.count), fallback: "2,000,000"},
		{key: "SELF_DEV_MAX_TIME", roles: selfDev, read: into(&d.MaxTime, r.timeout), fallback: "1h"},
		{key: "SELF_DEV_CONTEXT_TOKENS", roles: selfDev, read: into(&d.ContextTokens, r.count), fallback: "4000"},
		{key: "SELF_DEV_WINDOW_TOKENS", roles: selfDev, read: into(&d.WindowTokens, r.count)},
	}
}

func into[T any](field *T, parse func(value) T) func(value) {
	return func(v value) { *field = parse(v) }
}

// rows is the table, for looking keys up.
var rows = new(reader).table()

// rowOf returns the zero row for a key that is not in the table.
func rowOf(key string) setting {
	for _, row := range rows {
		if row.key == key {
			return row
		}
	}
	return setting{}
}

// IsKey reports whether Fleetpost would take a variable of this name as one of its settings, or rclone's.
func IsKey(name string) bool {
	return rowOf(name).key != "" || hasPrefix(name, "RCLONE_", "WATCHER_", "SELF_DEV_")
}

func hasPrefix(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
