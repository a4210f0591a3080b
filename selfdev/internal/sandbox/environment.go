package sandbox

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

func certificateFiles() (paths []string) {
	for _, name := range proc.CertificateVariables() {
		paths = append(paths, filepath.SplitList(os.Getenv(name))...)
	}
	return paths
}

// environment is made from nothing, so that a variable which nobody thought of stays outside.
func (s *Sandbox) environment(job Job) []string {
	in, tools := s.inside(job.Folders), s.toolchains()
	home, temp := in.home(), in.temp()
	if s.Kind == Bubblewrap {
		temp = "/tmp"
	}
	inherited := proc.Inherit("LANG", "LC_ALL", "TZ", "CGO_ENABLED", "GOFLAGS", "GOTOOLCHAIN", "SystemRoot", "ComSpec")
	if runtime.GOOS == "windows" {
		// With the usual list, cmd.exe would run the code's own node.js or go.vbs in place of that program.
		inherited = append(inherited, "PATHEXT=.COM;.EXE;.BAT;.CMD")
	}
	goModules, goProxy, npmCache := filepath.Join(in.Dependencies, "go", "pkg", "mod"), "off", filepath.Join(in.Cache, "npm")
	if job.SetUp {
		home, goProxy, npmCache = in.Dependencies, tools.goProxy, filepath.Join(in.Dependencies, ".npm")
		inherited = slices.Concat(inherited, proc.Inherit(proc.CertificateVariables()...), proc.Inherit(proc.ProxyVariables()...), proc.Inherit(
			"GOPRIVATE", "GONOSUMDB", "GOSUMDB", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "UV_INDEX_URL"))
	} else if _, err := os.Stat(filepath.Join(job.Dependencies, "go", "pkg", "mod")); err != nil && tools.goModules != "" {
		goModules = tools.goModules
	}
	// An address with @ in it carries a password.
	inherited = slices.DeleteFunc(append(inherited, "GOPROXY="+goProxy), func(entry string) bool {
		_, holdsSecret := secrets.Find(entry, s.policy.Secrets)
		return holdsSecret || strings.Contains(entry, "@")
	})
	return append(inherited,
		"PATH="+s.searchPath(), "HOME="+home, "USERPROFILE="+home, "TMPDIR="+temp, "TMP="+temp, "TEMP="+temp,
		"CI=true", "NO_COLOR=1", "TERM=dumb",
		"XDG_CACHE_HOME="+in.Cache, "GOCACHE="+filepath.Join(in.Cache, "go-build"), "GOMODCACHE="+goModules,
		"npm_config_cache="+npmCache, "npm_config_update_notifier=false", "CARGO_TARGET_DIR="+filepath.Join(in.Cache, "cargo"))
}

// searchPath is the owner's PATH, with toolchains in place of their shims, and without what is not shown.
func (s *Sandbox) searchPath() string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		dirs = append(append(dirs, s.toolchains().bins[filepath.Clean(dir)]...), dir)
	}
	shown := s.shown()
	dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		return !filepath.IsAbs(dir) || s.Kind != Off && !slices.ContainsFunc(shown, func(path string) bool { return userpath.Within(dir, path) })
	})
	return strings.Join(slices.Compact(dirs), string(os.PathListSeparator))
}
