package datadir

import (
	"os"
	"strings"
)

const (
	// sharedFolder lies among the services' folders, so that a backup of those has it. No service can have its name.
	sharedFolder = "_shared"
	// sharedPrefix leads there from any service's folder. No entry of the manifest can begin so.
	sharedPrefix = "../" + sharedFolder + "/"
)

// Mount is an entry, and the path at which a release sees it.
type Mount struct{ Path, Entry string }

// Shared gives the entry that is the same directory in every service's store.
func Shared(name string) string { return sharedPrefix + name }

// IsShared reports whether an entry comes from [Shared].
func IsShared(entry string) bool { return strings.HasPrefix(entry, sharedPrefix) }

// Name gives an entry as the manifest has it.
func Name(entry string) string { return strings.TrimPrefix(entry, sharedPrefix) }

// home gives the store that records an entry's seed, and the entry's name there.
func (s Store) home(entry string) (Store, string) {
	if IsShared(entry) {
		return Of(s.root, sharedFolder), Name(entry)
	}
	return s, entry
}

// MovedTo gives another, shared entry to which a former name leads, or "".
func (s Store) MovedTo(former string) string {
	if !isLink(s.Dir(former)) {
		return ""
	}
	names, _ := os.ReadDir(s.Dir(sharedPrefix)) // There is none before the first shared directory.
	found := ""
	for _, name := range names {
		if entry := Shared(name.Name()); entry != former && s.Same(former, entry) && (found == "" || name.IsDir()) {
			found = entry
		}
	}
	return found
}
