package git

import (
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// origin is where a checkout's repository, one of its submodules, or their LFS content comes from.
type origin struct {
	top     Remote
	address string
	// unusable says why nothing can be fetched from it, which matters only when something is missing.
	unusable error
}

func originOf(top Remote) origin {
	o := origin{top: top, address: top.URL}
	switch {
	case top.URL == "":
		o.unusable = fault.New(fault.Refused, "this machine has no git remote, and a bundle does not carry it").
			Fix("Set REPO_REMOTE to the repository's address, or commit the content as ordinary files.")
	case isLocal(top.URL) && !strings.HasPrefix(top.URL, "file://"):
		o.address, o.unusable = filepath.Abs(top.URL)
	}
	return o
}

func isLocal(address string) bool {
	return ParseAddress(address).Host == "" || strings.HasPrefix(address, "file://")
}

// remote has the token only on the server for which it was given.
func (o origin) remote() Remote {
	if server(o.address) != server(o.top.URL) {
		return Remote{URL: o.address}
	}
	return Remote{URL: o.address, Token: o.top.Token}
}

func server(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// named gives the origin at an address that o's repository names in file.
func (o origin) named(address, file string) origin {
	if o.top.URL == "" {
		return o
	}
	next := origin{top: o.top, address: address}
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		if o.unusable != nil {
			return o
		}
		next.address = join(o.address, address)
	}
	if err := CheckRemote(next.address); err != nil {
		next.unusable = fault.New(fault.Refused, "%s gives no usable address: %w", file, err).Fix("Give an HTTPS, SSH or relative address there, with no password.")
	} else if isLocal(next.address) && (o.unusable != nil || !isLocal(o.address)) {
		next.unusable = fault.New(fault.Refused, "%s names a path on this machine, which a repository from a server may not", file).Fix("Give a server's address there.")
	}
	return next
}

var serverPart = lazyregexp.New(`^(?:[a-z]+://[^/]*/|[^/]{2,}:/?)`)

// join resolves a relative address, for which git takes base as a folder. One that would leave the server gives "".
func join(base, relative string) string {
	start := serverPart.FindString(base)
	joined := path.Join(filepath.ToSlash(base[len(start):]), relative)
	if joined == ".." || strings.HasPrefix(joined, "../") || start == "" && !isLocal(base) {
		return ""
	}
	return start + joined
}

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
