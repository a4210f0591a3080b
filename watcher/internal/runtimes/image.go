package runtimes

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// image is our own tag, so that a ready image stays what was planned when its name moves on.
func (c container) image() string { return c.namespace() + ":" + c.Artifact }

func (c container) Build(ctx context.Context, source string, output io.Writer) (string, error) {
	var err error
	if ready := c.Settings.Container.Image; ready == "" {
		err = c.buildImage(ctx, source, output)
	} else {
		err = c.tagImage(ctx, ready, output)
	}
	if err == nil {
		err = c.copySeeds(ctx)
	}
	if err != nil {
		return "", err
	}
	return c.Digest(ctx)
}

// tagImage pulls a ready image only if the engine lacks it.
func (c container) tagImage(ctx context.Context, ready string, output io.Writer) error {
	if _, err := c.docker(ctx, "tag", "--", ready, c.image()); err == nil {
		return nil
	}
	if err := c.stream(ctx, output, "pull", "--", ready); err != nil {
		return err
	}
	_, err := c.docker(ctx, "tag", "--", ready, c.image())
	return err
}

func (c container) buildImage(ctx context.Context, source string, output io.Writer) error {
	folder := filepath.Join(source, c.Settings.Path)
	path := filepath.Join(folder, cmp.Or(c.Settings.Container.Dockerfile, "Dockerfile"))
	if len(c.Settings.Inputs) > 0 {
		folder = source // A Dockerfile can copy nothing from outside its context.
	}
	file, err := readDockerfile(path)
	if err != nil {
		return err
	}
	arguments := file.proxyArguments(output)
	if file.declares(commitVariable) {
		arguments = append(arguments, commitAssignment(source))
	}
	// Otherwise `COPY . .` would put the history in the image, and never be cached.
	if !file.usesGit() {
		gitDirs, err := findGitDirs(source)
		if err != nil {
			return err
		}
		if err := removeGitDirs(source, gitDirs); err != nil {
			return err
		}
	}
	// An argument is named only. Its value reaches docker through the environment, never the command line.
	args := []string{"build", "--force-rm", "--tag", c.image(), "--file", path}
	for _, argument := range arguments {
		name, _, _ := strings.Cut(argument, "=")
		args = append(args, "--build-arg", name)
	}
	c.Host = slices.Concat(c.Host, arguments)
	return c.stream(ctx, output, append(args, folder)...)
}

func (c container) Digest(ctx context.Context) (string, error) {
	return c.docker(ctx, "images", "--quiet", "--no-trunc", c.image())
}

func (c container) Present(ctx context.Context) (bool, error) {
	digest, err := c.Digest(ctx)
	return digest != "", err
}

func (c container) Discard(ctx context.Context) error {
	if err := scratch.Remove(c.seeds()); err != nil {
		return err
	}
	if present, err := c.Present(ctx); !present {
		return err
	}
	c.removeSeedContainer(ctx)
	if _, err := c.docker(ctx, "rmi", c.image()); err != nil {
		return err
	}
	left, err := c.docker(ctx, "images", "--quiet", c.namespace())
	if err == nil && left == "" {
		c.removeNetworks(ctx)
	}
	return err
}

var (
	comment      = lazyregexp.New(`(?m)^[ \t]*#.*\n?`)
	continuation = lazyregexp.New("[\\\\`][ \t\r]*\n")
	gitFolder    = lazyregexp.New(`(?im)^\s*(COPY|ADD)\b.*[\s"/]\.git([\s"/]|$)|\b(source|src)=(\./)?\.git\b`)
	gitQuery     = lazyregexp.New(`\bgit["',\s]+(describe|rev-parse|rev-list|ls-files|log|show|status)\b`)
)

// dockerfile has one instruction on a line, and no comments.
type dockerfile string

func readDockerfile(path string) (dockerfile, error) {
	text, err := os.ReadFile(path)
	return dockerfile(continuation.ReplaceAllString(comment.ReplaceAllString(string(text), ""), " ")), err
}

func (d dockerfile) declares(argument string) bool {
	return regexp.MustCompile(`(?m)^\W*(?i:ARG)\s(.*\s)?` + regexp.QuoteMeta(argument) + `(=|\s|$)`).MatchString(string(d))
}

// usesGit reports whether it copies or mounts .git, asks git about it, or has BuildKit's own argument for keeping it.
func (d dockerfile) usesGit() bool {
	return gitFolder.MatchString(string(d)) || gitQuery.MatchString(string(d)) || d.declares("BUILDKIT_CONTEXT_KEEP_GIT_DIR")
}

// proxyArguments gives this process's proxy variables as build arguments, and tells output of any that it holds back.
// An engine defines these arguments by itself and keeps them out of the image, unless a Dockerfile declares them.
func (d dockerfile) proxyArguments(output io.Writer) (arguments []string) {
	for _, entry := range proc.Inherit(proc.ProxyVariables()...) {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case value == "":
		case strings.Contains(value, "@") && d.declares(name):
			fmt.Fprintf(output, "%s is not passed on: it holds a login, which the Dockerfile's ARG would store in the image. Remove that ARG.\n", name)
		case !strings.EqualFold(name, "NO_PROXY") && onLoopback(value):
			fmt.Fprintf(output, "%s is not passed on: a container cannot reach this machine's loopback.\n", name)
		default:
			arguments = append(arguments, entry)
		}
	}
	return arguments
}

// proxyURL adds the scheme that a proxy's variable may leave out.
func proxyURL(value string) string {
	if strings.Contains(value, "://") {
		return value
	}
	return "http://" + value
}

func onLoopback(proxy string) bool {
	u, err := url.Parse(proxyURL(proxy))
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// ProxyPasswords gives the secrets in the proxy variables that builds get.
func ProxyPasswords() (passwords []string) {
	for _, entry := range proc.Inherit(proc.ProxyVariables()...) {
		name, value, _ := strings.Cut(entry, "=")
		passwords = append(passwords, secrets.InSetting(name, proxyURL(value))...)
	}
	return passwords
}
