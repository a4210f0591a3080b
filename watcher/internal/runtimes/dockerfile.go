package runtimes

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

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
