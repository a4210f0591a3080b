package files

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// MaxListed is the most entries in a page, and the most files that are listed without their folders.
const MaxListed = 400

// Choose keeps the paths that lie under a file or folder and match a glob. Either may be empty.
// A glob with no slash is matched against a file's own name.
func (f *Folder) Choose(paths []string, under, glob string) (dir string, chosen []string, err error) {
	dir, err = f.Resolve(under)
	if err != nil {
		return "", nil, err
	}
	if _, err := f.stat(dir); err != nil {
		return "", nil, err
	}
	if !doublestar.ValidatePattern(glob) {
		return "", nil, fault.New(fault.BadInput, "%.200q is not a glob", glob).Fix("Write one such as *.go or src/**/*.{ts,tsx}.")
	}
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	return dir, slices.DeleteFunc(paths, func(path string) bool {
		inside := dir == "." || path == dir || strings.HasPrefix(path, dir+"/")
		return !inside || glob != "**/" && !doublestar.MatchUnvalidated(glob, path)
	}), nil
}

// Listing is a page of paths.
type Listing struct {
	Files []string `json:"files"`
	// Folders stand for their files where those are too many to list.
	Folders []Subfolder `json:"folders,omitempty"`
	// Total counts the files, those in Folders too.
	Total int `json:"total"`
	// NextOffset asks for the next page, if there is one.
	NextOffset int `json:"next_offset,omitempty"`
}

// Subfolder is a folder in a [Listing].
type Subfolder struct {
	Path  string `json:"path"`
	Files int    `json:"files"`
}

// Summary is for the audit log.
func (l Listing) Summary() string { return fmt.Sprint("files listed: ", l.Total) }

func (l Listing) String() string {
	var out strings.Builder
	for _, folder := range l.Folders {
		fmt.Fprintf(&out, "%s/ (%d files)\n", folder.Path, folder.Files)
	}
	for _, file := range l.Files {
		fmt.Fprintln(&out, file)
	}
	fmt.Fprintf(&out, "[%d files in all.", l.Total)
	if l.NextOffset > 0 {
		fmt.Fprintf(&out, " Go on with offset %d.", l.NextOffset)
	}
	return out.String() + "]"
}

// List pages through sorted paths that lie in dir. Of a large tree it gives the top level.
func List(paths []string, dir string, offset, limit int) Listing {
	var entries []Subfolder // A file is one with no files.
	prefix := strings.TrimPrefix(dir+"/", "./")
	for _, path := range paths {
		name, _, deeper := strings.Cut(strings.TrimPrefix(path, prefix), "/")
		switch last := len(entries) - 1; {
		case !deeper || len(paths) <= MaxListed:
			entries = append(entries, Subfolder{Path: path})
		case last >= 0 && entries[last].Path == prefix+name:
			entries[last].Files++
		default:
			entries = append(entries, Subfolder{prefix + name, 1})
		}
	}
	listing := Listing{Files: []string{}, Total: len(paths)}
	offset = min(max(offset, 0), len(entries))
	if len(entries) > offset+limit {
		listing.NextOffset, entries = offset+limit, entries[:offset+limit]
	}
	for _, entry := range entries[offset:] {
		if entry.Files == 0 {
			listing.Files = append(listing.Files, entry.Path)
		} else {
			listing.Folders = append(listing.Folders, entry)
		}
	}
	return listing
}
