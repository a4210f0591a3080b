package git

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const maxRefBytes = 250

var (
	protocols = []string{"https", "http", "ssh", "git", "file"}

	// What git-check-ref-format(1) forbids, and a start that reads as an option or a forced refspec.
	badRefName = lazyregexp.New(`^$|^[-+/.]|^@$|[/.]$|\.\.|//|/\.|\.lock(/|$)|@\{|[ ~^:?*\[\\]`)
	ancestry   = lazyregexp.New(`([~^]\d*)+$`)

	remoteHelper = lazyregexp.New(`^[A-Za-z0-9+.-]*::`)
	remoteURL    = lazyregexp.New(`^([A-Za-z0-9+.-]+)://(?:([^/]*)@)?`)
	optionInside = lazyregexp.New(`^([A-Za-z0-9+.-]+://)?([^/]*@)?\[?-`)
)

// CheckRef accepts the name of a branch, tag or commit, with any "~2" or "^" after it.
// What passes cannot be read as an option, a range, a refspec or a path outside the repository.
func CheckRef(ref string) error {
	if len(ref) > maxRefBytes || !isRefName(ancestry.ReplaceAllString(ref, "")) {
		return fault.New(fault.BadInput, "%.80q cannot be the name of a commit", ref).Fix("Name a branch, a tag or a commit id, such as main or v1.2.0.")
	}
	return nil
}

// CheckBranch accepts what a branch can be called.
func CheckBranch(name string) error {
	if len(name) > maxRefBytes || !isRefName(name) || name == "HEAD" {
		return fault.New(fault.BadInput, "%.80q cannot be the name of a branch", name).Fix("Use a name such as main or release/2.")
	}
	return nil
}

func isRefName(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsFunc(name, plaintext.Steers) && !badRefName.MatchString(name)
}

// CheckRemote accepts a URL or a path that starts no program of its choosing, holds no
// password, and cannot be read as an option by git or ssh. The error does not repeat it.
func CheckRemote(remote string) error {
	refuse := func(why string) *fault.Error {
		return fault.New(fault.BadInput, "the git remote %s", why).Fix("Use https://host/owner/name.git, git@host:owner/name.git, or a path.")
	}
	parts := remoteURL.FindStringSubmatch(remote)
	_, holdsToken := secrets.Find(remote, nil)
	switch {
	case remote == "":
		return refuse("is empty")
	case holdsToken || parts != nil && strings.Contains(parts[2], ":"):
		return refuse("holds a password or a token").Fix("Take it out of the address, and give it in the token's own setting.")
	case strings.ContainsFunc(remote, plaintext.Steers):
		return refuse("holds a control character")
	case optionInside.MatchString(remote):
		return refuse("could be read as an option")
	case remoteHelper.MatchString(remote) || parts != nil && !slices.Contains(protocols, parts[1]):
		return refuse("names a transport other than " + strings.Join(protocols, ", "))
	}
	return nil
}
