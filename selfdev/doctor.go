package selfdev

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev/internal/commands"
	"github.com/fleetpost/fleetpost/selfdev/internal/forge"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

const (
	doctorTimeout       = 2 * time.Minute
	maxProjectFileBytes = 1 << 20
)

// Doctor checks the sandbox, the repository, and the preconditions that only the forge can enforce.
// A failure stops self-dev. A warning weakens its oversight, or could not be checked.
func Doctor(ctx context.Context, config Config) []finding.Finding {
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	findings := []finding.Finding{config.sandboxFinding(ctx), config.testsFinding()}
	suggest := config.CommandsFile == ""
	if !suggest {
		findings = append(findings, config.commandsFinding())
		config.CommandsFile = "" // A mistake in that file must not keep the repository from being checked.
	}
	switch repo, err := Open(ctx, config); {
	case fault.Is(err, fault.NoSettings):
		findings = append(findings, finding.Warn("repository", err.Error(), "Run `fleet doctor` inside the checkout to check its forge."))
	case err != nil:
		findings = append(findings, finding.Fail("repository", err))
	default:
		base, baseFinding := repo.checkBase(ctx)
		findings = append(append(findings, baseFinding), repo.forgeFindings(ctx)...)
		if suggest && base != "" {
			findings = append(findings, repo.suggestCommands(ctx, base))
		}
	}
	for i := range findings {
		findings[i].Message = secrets.Mask(findings[i].Message, config.secrets())
		findings[i].SuggestedFile = secrets.Mask(findings[i].SuggestedFile, config.secrets())
	}
	return findings
}

func passOrFail(err error, check, message string) finding.Finding {
	if err != nil {
		return finding.Fail(check, err)
	}
	return finding.Pass(check, message)
}

func (c Config) testsFinding() finding.Finding {
	if err := c.needTestCommand(); err != nil {
		return finding.Warn("tests", err.Error(), fault.From(err).Hint)
	}
	return finding.Pass("tests", "the gate is: "+c.TestCommand)
}

func (c Config) commandsFinding() finding.Finding {
	list, err := commands.Load(c.CommandsFile, c.secrets())
	if err == nil && len(list) == 0 {
		return finding.Warn("commands", c.CommandsFile+" names none", "Add some, or unset SELF_DEV_COMMANDS to have them suggested.")
	}
	return passOrFail(err, "commands", "an agent may run "+strings.Join(list.Names(), ", "))
}

// suggestCommands goes by the base commit, since that is what set-up installs from.
func (r *Repository) suggestCommands(ctx context.Context, base string) finding.Finding {
	const none = "none are named, so an agent can run only the whole test command"
	listing, err := r.git.Output(ctx, "ls-tree", "-z", "--name-only", base)
	if err != nil {
		return finding.Warn("commands", none+", and none can be suggested: "+err.Error(), "Run `fleet doctor` again.")
	}
	suggestion := commands.Suggest(commands.Project{
		Files: splitNUL(listing), SetupCommand: r.config.SetupCommand, TestCommand: r.config.TestCommand,
		Read: func(name string) string {
			content, _ := r.git.ReadFile(ctx, base, name, maxProjectFileBytes) // A link or a huge file only makes for fewer suggestions.
			return string(content)
		},
	})
	if suggestion.File == "" {
		return finding.Warn("commands", none, "Name a single test, a linter and a formatter in a YAML file, and set SELF_DEV_COMMANDS to its path.")
	}
	fix := "Save these commands for " + strings.Join(suggestion.Languages, " and ") + " in a file outside the repository, and set SELF_DEV_COMMANDS to its path."
	if len(suggestion.Needs) > 0 {
		fix += " They run with no network, so SELF_DEV_SETUP_COMMAND must install " + strings.Join(suggestion.Needs, ", ") + "."
	}
	warning := finding.Warn("commands", none, fix)
	warning.SuggestedFile = suggestion.File
	return warning
}

func (c Config) sandboxFinding(ctx context.Context) finding.Finding {
	kind, err := c.checkSandbox(ctx)
	if kind == string(sandbox.Off) {
		return finding.Warn("sandbox", "it is off, so an agent's tests can read and change all that you can, the token too", "Unset SELF_DEV_SANDBOX.")
	}
	limits := c.limits()
	return passOrFail(err, "sandbox", fmt.Sprintf("%s starts, and a run may use %s of memory and %s of disk", kind, limits.Memory, limits.Disk))
}

// checkBase also gives the base commit, if it could be fetched.
func (r *Repository) checkBase(ctx context.Context) (base string, _ finding.Finding) {
	found, err := r.fetch(ctx, branch{})
	if err != nil {
		return "", finding.Fail("repository", err)
	}
	set, err := protected.Load(ctx, r.git.Repo, found.base, r.config.ManifestPath)
	if err == nil {
		if broken := set.CheckManifest(); broken != nil {
			err = fault.New(fault.BadInput, "%w", broken).Fix("Repair the manifest on %s.", found.baseBranch)
		}
	}
	return found.base, passOrFail(err, "repository", "tasks start from "+found.baseBranch+" of "+r.remote.URL)
}

func (r *Repository) forgeFindings(ctx context.Context) []finding.Finding {
	if r.place == nil {
		return []finding.Finding{finding.Warn(
			"forge", "there is none, so branches are pushed with no pull request, and no branch protection can be checked",
			"If the server is GitHub Enterprise, Gitea or Forgejo, set SELF_DEV_FORGE_URL. Give selfdev/ branches no CI secrets.",
		)}
	}
	var preconditions []forge.Finding
	f, err := r.forge(ctx)
	if err == nil {
		preconditions, err = f.Diagnose(ctx, r.config.BaseBranch)
	}
	findings := []finding.Finding{passOrFail(err, "forge", r.place.Repository+" on "+r.place.Server)}
	for _, p := range preconditions {
		if p.Holds == forge.Yes {
			findings = append(findings, finding.Pass(p.Check, p.Message))
		} else {
			findings = append(findings, finding.Warn(p.Check, p.Message, p.Fix))
		}
	}
	if git.ParseAddress(r.remote.URL).SSH {
		findings = append(findings, finding.Warn(
			"push identity", "pushes go over SSH, as whoever owns this user's key", "Set SELF_DEV_REPO_REMOTE to the HTTPS address, so that they use the bot's token.",
		))
	}
	return findings
}

// Ready checks that there is a repository, a test command and a sandbox that starts. It uses no network.
// The sandbox's kind is empty if none works. The problems' messages may name local paths.
func Ready(ctx context.Context, config Config) (sandboxKind string, problems []error) {
	_, noRepository := Open(ctx, config)
	kind, noSandbox := config.checkSandbox(ctx)
	return kind, slices.DeleteFunc([]error{noRepository, config.needTestCommand(), noSandbox}, func(err error) bool { return err == nil })
}

func (c Config) checkSandbox(ctx context.Context) (kind string, err error) {
	box, err := c.sandbox()
	if err != nil {
		return "", err
	}
	if err := box.Check(ctx); err != nil {
		return "", err
	}
	return string(box.Kind), nil
}
