package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// systemPaths are what programs need in order to start. Most of /etc is left out: root could read its secrets.
func systemPaths() []string {
	if runtime.GOOS == "darwin" {
		return []string{
			"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/usr", "/bin", "/sbin", "/nix/store",
			"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app",
			"/opt/homebrew/bin", "/opt/homebrew/Cellar", "/opt/homebrew/lib", "/opt/homebrew/opt", "/opt/homebrew/share",
			"/opt/homebrew/etc/openssl@3", "/opt/homebrew/etc/ca-certificates",
			"/etc/ssl", "/etc/hosts", "/etc/resolv.conf", "/etc/localtime", "/etc/passwd", "/etc/protocols", "/etc/services",
			"/var/db/timezone", "/var/db/dyld", "/var/select",
		}
	}
	paths := []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"}
	for _, pattern := range []string{
		"alternatives", "ld.so.*", "ld-musl-*", "passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "localtime", "os-release",
		"protocols", "services", "mime.types", "fonts", "java*", "python3*", "crypto-policies",
		"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem",
	} {
		found, _ := filepath.Glob("/etc/" + pattern) // The patterns are well formed.
		paths = append(paths, found...)
	}
	return paths
}

// shown lists what a command may read besides its own folders, a folder before what lies in it.
func (s *Sandbox) shown() []string {
	var paths []string
	for _, path := range slices.Concat(systemPaths(), s.toolchains().paths, s.policy.ReadOnly, certificateFiles()) {
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) && !s.policy.hides(path) {
			paths = append(paths, filepath.Clean(path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// private lists the user's folders that could lie inside a shown one, such as /usr/src/app. One that
// is itself shown or holds system folders, such as /, cannot be covered.
func (s *Sandbox) private() (dirs []string) {
	home, _ := os.UserHomeDir() // With none there is none to hide.
	for _, dir := range []string{home, s.policy.Checkout} {
		needed := func(path string) bool { return userpath.Within(resolved(path), resolved(dir)) }
		if dir != "" && !slices.ContainsFunc(systemPaths(), needed) && !slices.Contains(s.shown(), filepath.Clean(dir)) {
			dirs = append(dirs, resolved(dir))
		}
	}
	return dirs
}

// hidden lists what must be covered where it lies inside a shown path, with symbolic links followed.
func (s *Sandbox) hidden() []string {
	var paths []string
	for _, path := range s.policy.Hidden {
		paths = append(paths, resolved(path))
	}
	paths = append(paths, s.private()...)
	// A socket takes connections even on a read-only mount.
	for _, dir := range s.policy.ReadOnly {
		_ = filepath.WalkDir(resolved(dir), func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
				paths = append(paths, path)
			}
			return nil // What cannot be listed here cannot be listed there.
		})
	}
	return paths
}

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
