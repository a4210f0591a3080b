package selfdev

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/selfdev/internal/commands"
	"github.com/fleetpost/fleetpost/selfdev/internal/forge"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

const (
	defaultMaxAttempts = 5
	gitHub             = "github.com"
)

// Config is what the machine's owner has decided. No agent can change any of it.
type Config struct {
	// Dir holds the clones, workspaces, caches and the audit log. It is the only field that must be set.
	Dir string
	// Remote is the repository's URL or path. If empty, it is the origin of the checkout that holds Checkout.
	Remote, Checkout string
	// BaseBranch is where tasks start and pull requests go; the remote's default if empty.
	BaseBranch string
	// ManifestPath is from the repository's root; the usual place if empty.
	ManifestPath string

	// ForgeURL is the address of a GitHub Enterprise, Gitea or Forgejo server.
	ForgeURL string
	// FullName is the repository's "owner/name" on the forge; taken from the remote if empty.
	FullName string
	Token    string

	// TestCommand and SetupCommand are lines for the system's shell. Each may run for TestTimeout.
	TestCommand, SetupCommand string
	TestTimeout               time.Duration
	// CommandsFile names the further commands that an agent may run, or is empty.
	CommandsFile string
	// Memory and Disk are the bytes that one run of any command may use, or 0 for the default.
	Memory, Disk int64
	SandboxOff   bool
	// ReadOnly lists further paths that the sandbox shows, and Hidden those that it never does.
	ReadOnly, Hidden []string

	MaxAttempts int
	// Secrets are this machine's secret values: masked in every result, and refused in a change.
	Secrets []string
}

// AuditFile is the log of every call, for [audit.Read].
func (c Config) AuditFile() string { return filepath.Join(c.Dir, "audit.jsonl") }

func (c Config) secrets() []string { return append([]string{c.Token}, c.Secrets...) }

func (c Config) commands() (commands.List, error) { return commands.Load(c.CommandsFile, c.secrets()) }

func (c Config) maxAttempts() int { return cmp.Or(c.MaxAttempts, defaultMaxAttempts) }

func (c Config) testTimeout() time.Duration { return cmp.Or(c.TestTimeout, sandbox.DefaultTime) }

func (c Config) limits() sandbox.Limits {
	return sandbox.Limits{Time: c.testTimeout(), Memory: sandbox.Size(c.Memory), Disk: sandbox.Size(c.Disk)}.WithDefaults()
}

func (c Config) sandbox() (*sandbox.Sandbox, error) {
	return sandbox.New(sandbox.Policy{
		Off: c.SandboxOff, ReadOnly: c.ReadOnly, Hidden: append([]string{c.Dir}, c.Hidden...), Checkout: c.Checkout, Secrets: c.secrets(),
	})
}

func (c Config) needTestCommand() error {
	if strings.TrimSpace(c.TestCommand) != "" {
		return nil
	}
	return fault.New(fault.BadSettings, "no test command is set, so nothing can be tested or submitted").
		Fix(`The machine's owner sets SELF_DEV_TEST_COMMAND, such as "go test ./...", in the settings or the server's environment.`)
}

// detect fills in what the checkout tells, and says how git reaches the remote and where its forge is, if it has one.
func (c *Config) detect(ctx context.Context) (remote git.Remote, place *forge.Place, err error) {
	named := c.Remote != ""
	if !named {
		if err := c.fromCheckout(ctx); err != nil {
			return remote, nil, err
		}
	}
	if err := git.CheckRemote(c.Remote); err != nil {
		return remote, nil, err
	}
	place, err = forge.Locate(c.Remote, c.ForgeURL, c.FullName)
	if err != nil {
		return remote, nil, err
	}
	at := git.ParseAddress(c.Remote)
	remote.URL = c.Remote
	switch {
	case at.Host == "" && !strings.HasPrefix(c.Remote, "file://"):
		remote.URL = userpath.Absolute(c.Remote, c.Checkout)
	case !named && at.SSH && at.Host == gitHub && c.Token != "":
		// The checkout's SSH key is its owner's, and pushes must be the bot's.
		remote.URL = "https://" + gitHub + "/" + strings.TrimPrefix(at.Path, "/")
	}
	if named || c.tokenIsFor(at.Host) {
		remote.Token = c.Token
	}
	return remote, place, nil
}

func (c *Config) fromCheckout(ctx context.Context) error {
	checkout, err := git.Discover(ctx, c.Checkout)
	if err == nil {
		c.Remote, err = checkout.Output(ctx, "config", "--get", "remote.origin.url")
	}
	if git.ExitCode(err) > 0 {
		return fault.New(fault.NoSettings, "there is no repository to work on: start in a git checkout that has an origin, or set SELF_DEV_REPO_REMOTE")
	}
	if err != nil {
		return err
	}
	c.Checkout = checkout.WorkTree
	if u, err := url.Parse(c.Remote); err == nil && strings.HasPrefix(u.Scheme, "http") && u.User != nil {
		u.User = nil // That login is the owner's.
		c.Remote = u.String()
	}
	if inside, ok := userpath.Inside(c.Checkout, c.ManifestPath); ok {
		c.ManifestPath = inside
	}
	return nil
}

var gitHubsToken = lazyregexp.New(`^(gh[pousr]|github_pat)_`)

// tokenIsFor keeps the token from the origin of some other checkout, where it is plainly not that server's.
func (c Config) tokenIsFor(host string) bool {
	if c.ForgeURL != "" {
		return host == git.ParseAddress(c.ForgeURL).Host
	}
	return !gitHubsToken.MatchString(c.Token) || host == gitHub || net.ParseIP(host).IsLoopback()
}
