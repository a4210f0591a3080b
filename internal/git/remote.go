package git

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// The helper's text is on git's command line, so it names the token only by its variable.
const (
	tokenVariable = "FLEETPOST_GIT_TOKEN"
	tokenHelper   = `!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n' "$` + tokenVariable + `"; }; f`
)

// Remote is another repository.
type Remote struct {
	URL string // HTTP(S), SSH, or the path of a repository or a bundle
	// Token is offered to URL's own host, if that is HTTP(S), in place of the user's credential helpers.
	Token string
}

// Heads is what a remote holds.
type Heads struct {
	Default  string            // the branch that HEAD names; empty if it has no commit
	Branches map[string]string // commit ids by name, without "refs/heads/"
}

// Fetch fetches refspecs such as "+refs/heads/main:refs/remotes/origin/main", and no other tags.
// It fails with [fault.NotFound] for a ref that the remote lacks, [fault.Refused] if the
// credentials were not accepted, and otherwise [fault.Unreachable].
func (r Repo) Fetch(ctx context.Context, from Remote, refspecs ...string) error {
	return r.fetch(ctx, from, "--no-prune", refspecs)
}

// FetchWithTags is [Repo.Fetch] that also makes the tags those of the remote.
func (r Repo) FetchWithTags(ctx context.Context, from Remote, refspecs ...string) error {
	// A deleted tag "v1" would stand in the way of a new "v1/final".
	return r.fetch(ctx, from, "--prune", append([]string{"+refs/tags/*:refs/tags/*"}, refspecs...))
}

func (r Repo) fetch(ctx context.Context, from Remote, prune string, refspecs []string) error {
	args := []string{"fetch", "--quiet", prune, "--no-tags", "--no-recurse-submodules", "--", from.URL}
	_, err := r.reach(ctx, from, append(args, refspecs...))
	return err
}

// Heads lists a remote's branches. It fails as [Repo.Fetch] does.
func (r Repo) Heads(ctx context.Context, of Remote) (Heads, error) {
	out, err := r.reach(ctx, of, []string{"ls-remote", "--symref", "--", of.URL, "HEAD", "refs/heads/*"})
	heads := Heads{Branches: map[string]string{}}
	for line := range strings.SplitSeq(out, "\n") {
		value, ref, _ := strings.Cut(line, "\t")
		target, symbolic := strings.CutPrefix(value, "ref: refs/heads/")
		if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok && !symbolic {
			heads.Branches[branch] = value
		} else if symbolic && ref == "HEAD" {
			heads.Default = target
		}
	}
	return heads, err
}

// Push moves one branch of a remote forward to commit. It cannot force or delete.
// A push that the remote turns down fails with [fault.Refused].
func (r Repo) Push(ctx context.Context, to Remote, commit, branch string) error {
	if err := CheckBranch(branch); err != nil {
		return err
	}
	commit, err := r.Resolve(ctx, commit)
	if err != nil {
		return err
	}
	_, err = r.reach(ctx, to, []string{
		"push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", "--", to.URL, commit + ":refs/heads/" + branch,
	})
	return err
}

func (r Repo) reach(ctx context.Context, remote Remote, args []string) (string, error) {
	if err := CheckRemote(remote.URL); err != nil {
		return "", err
	}
	c := command{options: []string{"--git-dir=" + r.Dir}, args: args, token: remote.Token}
	// GIT_ALLOW_PROTOCOL outranks every setting. A server that stalls is given up on.
	c.env = append(slices.Clone(r.Env), "GIT_ALLOW_PROTOCOL="+strings.Join(protocols, ":"))
	c.settings = []string{"http.lowSpeedLimit=1", "http.lowSpeedTime=120"}
	if u, err := url.Parse(remote.URL); err == nil && remote.Token != "" && (u.Scheme == "https" || u.Scheme == "http") {
		if strings.ContainsAny(remote.Token, "\r\n\x00") {
			return "", fault.New(fault.BadSettings, "the git token holds a line break").Fix("Put the token alone on one line.")
		}
		// The empty value drops the user's helpers, which would answer first, or store the token.
		c.settings = append(c.settings, "credential.helper=", "credential."+u.Scheme+"://"+u.Host+".helper="+tokenHelper)
		c.env = append(c.env, tokenVariable+"="+remote.Token)
	}
	out, err := c.output(ctx, nil)
	if ExitCode(err) > 0 {
		return "", explain(err)
	}
	return out, err
}

// explain sorts a failure by git's message, as its exit status does not tell them apart.
func explain(err error) error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	switch {
	case says("couldn't find remote ref"):
		return fault.New(fault.NotFound, "%w", err).Fix("Check the branch's name, and that it has been pushed.")
	case says("[rejected]", "[remote rejected]"):
		return fault.New(fault.Refused, "%w", err).Fix("The branch is protected, or has commits that this push lacks.")
	case says("Authentication failed", "could not read Username", "could not read Password", "returned error: 403", "Permission denied ("):
		return fault.New(fault.Refused, "%w", err).Fix("Check the token or SSH key, and that it may use this repository.")
	case says("Host key verification failed"):
		return fault.New(fault.Unreachable, "%w", err).Fix("Connect once with ssh, as this user, to check and accept the server's key.")
	}
	return fault.New(fault.Unreachable, "%w", err).Fix("Check the repository's address and the network.")
}
