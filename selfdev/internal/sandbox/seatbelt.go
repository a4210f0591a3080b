package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/userpath"
)

const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
`

// macOS has no private loopback, so one rule for "localhost" would open every service of the machine.
// Tests may listen, but they can connect only to Unix sockets in their own folder.
const (
	seatbeltOffline = `(allow network-bind network-inbound (local ip "localhost:*"))
`
	seatbeltOnline = `(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
`
)

// seatbeltProfile writes the rules for sandbox-exec, in which a later one overrides an earlier.
func (s *Sandbox) seatbeltProfile(job Job) string {
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	rule := func(action string, paths ...string) {
		for _, path := range paths {
			quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(resolved(path))
			fmt.Fprintf(&profile, "(%s (subpath \"%s\"))\n", action, quoted)
		}
	}
	rule("allow file-read*", s.shown()...)
	for _, dir := range s.private() {
		rule("deny file-read-data", dir)
		rule("allow file-read-data", slices.DeleteFunc(s.shown(), func(path string) bool { return !userpath.Within(resolved(path), dir) })...)
	}
	rule("deny file-read-data", s.policy.Hidden...)
	rule("allow file-read* file-read-data", job.Run, job.Cache, job.Dependencies)
	rule("allow file-write*", job.Run, job.Cache)
	rule("allow network-bind network-outbound", job.Run)
	profile.WriteString(seatbeltOffline)
	if job.SetUp {
		rule("allow file-write*", job.Dependencies)
		profile.WriteString(seatbeltOnline)
	}
	return profile.String()
}
