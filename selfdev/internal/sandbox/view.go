package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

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
