package forge

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const githubServer = "https://github.com"

var (
	githubHosts = []string{"github.com", "www.github.com", "ssh.github.com"}
	fullName    = lazyregexp.New(`^\w[\w.-]*/\.*[\w-][\w.-]*$`)
	apiSuffix   = lazyregexp.New(`(/api/v[13])?/*$`)
)

// Place is a repository on a forge.
type Place struct {
	Server     string // the address of its web pages, with no final slash
	Repository string // owner/name
}

// Locate finds the forge of a git remote, with no network. Server and repository are the owner's
// settings, and may be empty. Only github.com is recognised without server, so that a token never
// goes to a host that was guessed. The result is nil if there is no forge.
func Locate(remote, server, repository string) (*Place, error) {
	at := git.ParseAddress(remote)
	if server == "" {
		if !slices.Contains(githubHosts, at.Host) && (remote != "" || repository == "") {
			return nil, nil
		}
		server = githubServer
	}
	u, err := url.Parse(apiSuffix.ReplaceAllString(server, ""))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, fault.New(fault.BadSettings, "SELF_DEV_FORGE_URL is not a plain web address").Fix("Give the forge's address alone, such as https://git.example.com.")
	}
	server = u.String()
	if slices.Contains(githubHosts, strings.TrimPrefix(strings.ToLower(u.Host), "api.")) {
		server = githubServer
	}
	if repository == "" && at.Host != "" {
		remotePath := strings.TrimSuffix(strings.Trim(at.Path, "/"), ".git")
		repository = path.Base(path.Dir(remotePath)) + "/" + path.Base(remotePath)
	}
	if !fullName.MatchString(repository) {
		return nil, fault.New(fault.BadSettings, "cannot tell which repository of %s this is", server).Fix("Set GITHUB_REPO_FULL_NAME to owner/name.")
	}
	return &Place{server, repository}, nil
}

// Open asks a server other than github.com what kind it is. With no token, only public things can be read.
func Open(ctx context.Context, place Place, token string) (*Forge, error) {
	if strings.ContainsFunc(token, plaintext.Steers) {
		return nil, fault.New(fault.BadSettings, "SELF_DEV_GITHUB_TOKEN holds a line break or a control character").Fix("Put the token alone on one line.")
	}
	f, client := &Forge{place: place, fineGrained: strings.HasPrefix(token, "github_pat_")}, newClient(token)
	var err error
	if place.Server == githubServer {
		f.api, err = newGitHub(client, "https://api.github.com/", place.Repository)
	} else {
		f.api, err = identify(ctx, client, place)
	}
	if err != nil {
		return nil, f.explain("reach the API", err)
	}
	return f, nil
}

func identify(ctx context.Context, client *http.Client, place Place) (dialect, error) {
	var about struct {
		Version          string `json:"version"`
		InstalledVersion string `json:"installed_version"`
	}
	asGitea := call(ctx, client, http.MethodGet, place.Server+"/api/v1/version", nil, &about)
	if about.Version != "" {
		return &gitea{client, place.Server + "/api/v1", "/repos/" + place.Repository}, nil
	}
	asGitHub := call(ctx, client, http.MethodGet, place.Server+"/api/v3/meta", nil, &about)
	if about.InstalledVersion != "" {
		return newGitHub(client, place.Server+"/api/v3/", place.Repository)
	}
	for _, err := range []error{asGitHub, asGitea} {
		if answered(err, http.StatusUnauthorized, http.StatusForbidden) || fault.Is(err, fault.Busy) || fault.Is(err, fault.Unreachable) {
			return nil, err
		}
	}
	if fault.Is(asGitea, fault.BadSettings) {
		return nil, asGitea
	}
	return nil, fault.New(fault.BadSettings, "it does not answer as GitHub Enterprise, Gitea or Forgejo").Fix("Set SELF_DEV_FORGE_URL to the address of the forge's front page.")
}
