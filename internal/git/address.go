package git

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var scpLike = lazyregexp.New(`^(?:[^/@]+@)?([^/\\:]{2,}):(.*)$`) // one letter is a drive

// Address is a remote taken apart. A local one has no host.
type Address struct {
	Host, Path string
	SSH        bool
}

// ParseAddress reads a URL, git's "user@host:path", or a local path.
func ParseAddress(remote string) Address {
	if u, err := url.Parse(remote); err == nil && strings.Contains(remote, "://") {
		return Address{strings.ToLower(u.Hostname()), u.Path, u.Scheme == "ssh"}
	}
	if parts := scpLike.FindStringSubmatch(remote); parts != nil {
		return Address{strings.ToLower(parts[1]), parts[2], true}
	}
	return Address{Path: filepath.ToSlash(remote)}
}
