// Package selfdev lets an agent change a repository, and keeps it from weakening its own oversight.
//
//	repo, err := selfdev.Open(ctx, config)
//	task, err := repo.Start(ctx, selfdev.Assignment{Name: "12", Actor: "agent", Allow: gateway.BuiltIn()})
//	defer task.Close()
//	result, err := task.Gateway().Call(ctx, "edit_file", arguments) // and whatever else the agent asks for
//	delivery, err := task.Submit(ctx, selfdev.Submission{Title: "Fix the parser"})
//
// A [Session] offers the same to an MCP client, which starts tasks and submits them by itself.
// Nothing here can merge, force a push, or push a branch outside selfdev/.
package selfdev

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/commands"
	"github.com/fleetpost/fleetpost/selfdev/internal/forge"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

const (
	botName  = "Fleetpost self-dev"
	botEmail = "selfdev@fleetpost.invalid"
)

// Repository is the repository being developed. Any number of processes may open it at once.
type Repository struct {
	config   Config
	remote   git.Remote
	dir      string
	git      clone
	sandbox  func() (*sandbox.Sandbox, error)
	commands commands.List
	// place is nil if there is no forge.
	place     *forge.Place
	connected atomic.Pointer[forge.Forge]
}

// Open works out which repository is meant. It uses no network and no credential, and writes nothing.
func Open(ctx context.Context, config Config) (*Repository, error) {
	if !filepath.IsAbs(config.Dir) {
		return nil, fault.New(fault.BadSettings, "self-dev needs the full path of a folder for its workspaces")
	}
	remote, place, err := config.detect(ctx)
	if err != nil {
		return nil, err
	}
	named, err := config.commands()
	if err != nil {
		return nil, err
	}
	id := sha256.Sum256([]byte(remote.URL))
	dir := filepath.Join(config.Dir, "repositories", fmt.Sprintf("%x", id[:6]))
	return &Repository{
		config: config, remote: remote, place: place, dir: dir, sandbox: sync.OnceValues(config.sandbox), commands: named,
		git: clone{git.Repo{Dir: filepath.Join(dir, "git"), Env: []string{
			"GIT_AUTHOR_NAME=" + botName, "GIT_AUTHOR_EMAIL=" + botEmail, "GIT_COMMITTER_NAME=" + botName, "GIT_COMMITTER_EMAIL=" + botEmail,
		}}},
	}, nil
}

// Remote is the repository's URL or path. It holds no credential.
func (r *Repository) Remote() string { return r.remote.URL }

// tips is where the remote's branches stand.
type tips struct {
	baseBranch, base string
	// branch is the task's latest, and task its commit, or empty if the remote has no such branch.
	branch branch
	task   string
}

// fetch brings the base branch, one task's latest branch and the tags into the clone.
func (r *Repository) fetch(ctx context.Context, known branch) (tips, error) {
	unlock, err := statefile.Lock(ctx, filepath.Join(r.dir, "fetch.lock"))
	if err != nil {
		return tips{}, err
	}
	defer unlock()
	if _, err := git.Init(ctx, r.git.Dir); err != nil {
		return tips{}, err
	}
	heads, err := r.git.Heads(ctx, r.remote)
	if err != nil {
		return tips{}, err
	}
	baseBranch, err := r.baseBranch(heads)
	if err != nil {
		return tips{}, err
	}
	found := tips{baseBranch: baseBranch, branch: known.latest(heads)}
	branches := []string{baseBranch}
	if name := found.branch.String(); heads.Branches[name] != "" {
		branches = append(branches, name)
	}
	var refspecs []string
	for _, name := range branches {
		refspecs = append(refspecs, "+refs/heads/"+name+":"+fetchedRef(name))
		r.git.clearLock(fetchedRef(name))
	}
	_ = git.Repo{Dir: filepath.Join(r.git.Dir, "refs", "tags")}.ClearLocks() // Only a fetch writes tags. Git will report a lock that stays.
	if err := r.git.FetchWithTags(ctx, r.remote, refspecs...); err != nil {
		return tips{}, err
	}
	found.base, err = r.git.Resolve(ctx, fetchedRef(found.baseBranch))
	if err == nil && len(branches) > 1 {
		found.task, err = r.git.Resolve(ctx, fetchedRef(branches[1]))
	}
	return found, err
}

func fetchedRef(branch string) string { return "refs/remotes/origin/" + branch }

func (r *Repository) baseBranch(heads git.Heads) (string, error) {
	candidates := []string{heads.Default, "main", "master"}
	if r.config.BaseBranch != "" {
		candidates = []string{r.config.BaseBranch}
	}
	for _, name := range candidates {
		// A remote that is somebody's checkout may stand on a branch that nobody has reviewed.
		if heads.Branches[name] != "" && !strings.HasPrefix(name, branchPrefix) {
			return name, git.CheckBranch(name)
		}
	}
	return "", fault.New(fault.NotFound, "%s has no branch %q to start from", r.remote.URL, cmp.Or(r.config.BaseBranch, "main")).
		Fix("Push a first commit, or name the branch in SELF_DEV_BASE_BRANCH.")
}

var (
	issueNumber = lazyregexp.New(`^(?:#|issue-)?([0-9]+)$`)
	shortName   = lazyregexp.New(`^[a-z0-9][a-z0-9_-]{0,59}$`)
)

// TaskName gives the one spelling of a task's name: "issue-N" for an issue's number, and
// otherwise the short name in lower case. The task's first branch is "selfdev/" and that.
func TaskName(given string) (string, error) {
	name := parseBranch(strings.Join(strings.Fields(strings.ToLower(given)), "-")).task
	if number := issueOf(name); number > 0 {
		return "issue-" + strconv.Itoa(number), nil
	}
	if !shortName.MatchString(name) || issueNumber.MatchString(name) || !filepath.IsLocal(name) {
		return "", fault.New(fault.BadInput, "%.80q cannot name a task", given).
			Fix("Give an issue's number, or up to 60 letters, digits, - and _, such as fix-login.")
	}
	return name, nil
}

// issueOf is 0 for a name that is not an issue's.
func issueOf(name string) int {
	if parts := issueNumber.FindStringSubmatch(name); parts != nil {
		if number, err := strconv.ParseInt(parts[1], 10, 32); err == nil {
			return int(number)
		}
	}
	return 0
}
