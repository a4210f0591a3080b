package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Answer says whether a precondition holds.
type Answer int

// Ordered so that max combines rules of which one is enough, and min those that are all needed.
const (
	No      Answer = iota
	Unknown        // this token may not look
	Yes
)

func known(holds bool) Answer {
	if holds {
		return Yes
	}
	return No
}

// Finding is one precondition that only the forge can enforce. Any but [Yes] has a fix.
type Finding struct {
	Check   string
	Holds   Answer
	Message string
	Fix     string
}

type repository struct {
	owner, defaultBranch      string
	mayPush, isAdmin, private bool
}

// account is whose a token is.
type account struct {
	login string
	// Only GitHub's classic tokens have scopes.
	classic bool
	scopes  []string
}

func (a account) lacksScope(repo repository) bool {
	return a.classic && !slices.Contains(a.scopes, "repo") && (repo.private || !slices.Contains(a.scopes, "public_repo"))
}

// protection is what stands between a pull request and a branch.
type protection struct {
	noPush, check, review, codeOwners, admins Answer
}

// errApp is how a GitHub App's token answers the question of who it is.
var errApp = errors.New("the token is an app's")

// Diagnose checks what guards branch, or with "" the default branch, and whose the token is.
// Forges show some rules only to an administrator, which a bot should not be: those are [Unknown].
func (f *Forge) Diagnose(ctx context.Context, branch string) ([]Finding, error) {
	repo, err := f.api.repository(ctx)
	if err != nil {
		return nil, f.explain("read the repository", err)
	}
	branch = cmp.Or(branch, repo.defaultBranch)
	rules, err := f.api.protection(ctx, branch)
	if err != nil {
		return nil, f.explain("read the rules of "+branch, err)
	}
	hasOwners, err := f.api.hasCodeOwners(ctx, branch)
	if err != nil {
		return nil, f.explain("look for CODEOWNERS", err)
	}
	identity, err := f.identity(ctx, repo)
	if err != nil {
		return nil, f.explain("ask whose the token is", err)
	}
	rule := func(check string, holds Answer, does, doesNot, fix string) Finding {
		switch holds {
		case Yes:
			return Finding{check, Yes, branch + " " + does, ""}
		case No:
			return Finding{check, No, branch + " " + doesNot, fix}
		}
		return Finding{check, Unknown, "this token cannot see whether " + branch + " " + does,
			"Look in the repository's settings, or run `fleet doctor` once with an administrator's token in SELF_DEV_GITHUB_TOKEN."}
	}
	owners := rule("code-owner review", rules.codeOwners, "needs its code owners' review", "does not need its code owners' review",
		"Require review from code owners; on Gitea and Forgejo, block merging on official review requests.")
	if !hasOwners {
		owners = Finding{owners.Check, No, branch + " has no CODEOWNERS file", "Commit one that names you for every path, and require review from code owners."}
	}
	return []Finding{
		rule("branch protection", rules.noPush, "takes changes only by pull request", "can be pushed to directly", "Protect the branch, and let nobody push to it."),
		rule("required check", rules.check, "needs a passing check", "needs no passing check", "Require your CI's status check in the branch's protection."),
		rule("required review", rules.review, "needs an approving review", "needs no approving review", "Require at least one approval in the branch's protection."),
		owners,
		rule("administrators", rules.admins, "holds administrators to its rules", "does not hold administrators to its rules", "Apply the branch's protection to administrators, and let nobody bypass it."),
		identity,
		{"CI secrets", Unknown, "CI runs the agent's code from selfdev/ branches before anyone has read it",
			"Give those branches no secrets and no token that can write; keep secrets in an environment that only " + branch + " may use."},
	}, nil
}

func (f *Forge) identity(ctx context.Context, repo repository) (Finding, error) {
	const check = "bot identity"
	fix := "Make an account for the bot, give it write access and no more, and use " + f.api.tokenAdvice() + "."
	who, err := f.api.account(ctx)
	login := who.login
	switch {
	case errors.Is(err, errApp):
		return Finding{check, Yes, "the token is a GitHub App's", ""}, nil
	case answered(err, http.StatusUnauthorized):
		return Finding{check, No, "there is no token", "Set SELF_DEV_GITHUB_TOKEN. " + fix}, nil
	case hidden(err):
		return Finding{check, Unknown, "the token may not say whose it is", "Let it read its own user, or check by hand that it is not the owner's."}, nil
	case err != nil:
		return Finding{}, err
	case strings.EqualFold(login, repo.owner):
		return Finding{check, No, fmt.Sprintf("the token is that of %s, the repository's owner", login), fix}, nil
	case repo.isAdmin:
		return Finding{check, No, fmt.Sprintf("the token is that of %s, who can change the repository's rules", login), fix}, nil
	case f.fineGrained:
		return Finding{check, No, fmt.Sprintf("the token of %s is fine-grained", login), "Use " + f.api.tokenAdvice() + "."}, nil
	case who.lacksScope(repo):
		return Finding{check, No, fmt.Sprintf("the token of %s lacks the scope repo, so it cannot push", login), "Use " + f.api.tokenAdvice() + "."}, nil
	case !repo.mayPush:
		return Finding{check, No, fmt.Sprintf("the token is that of %s, who cannot push a branch", login), "Give that account write access."}, nil
	}
	return Finding{check, Yes, fmt.Sprintf("the token is that of %s, who can write but not administer", login), ""}, nil
}

// anyExists reports whether look finds one of the paths.
func anyExists(look func(path string) error, paths ...string) (bool, error) {
	for _, path := range paths {
		if err := look(path); !answered(err, http.StatusNotFound) {
			return err == nil, err
		}
	}
	return false, nil
}
