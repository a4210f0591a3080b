//go:build unix

package sim

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// traits are the ways in which a drive always differs from a local disk.
type traits struct {
	// ByID is Google Drive: a file is known by its id wherever it moves, and names can repeat.
	ByID      bool
	FoldsCase bool
	// Times is the precision of modification times, or zero for none.
	Times time.Duration
	// ServerTimes stamps files by the drive's clock instead of the writer's.
	ServerTimes bool
	// NoMove leaves copying and deleting, and NoCopy leaves the copying to the client.
	NoMove, NoCopy bool
	// Partial shows a file while it is being written. AdmitsPartial tells rclone so.
	Partial, AdmitsPartial bool
}

// change is a file's coming or going. Only its maker sees it before it is public.
type change struct {
	by     string
	number int
	public time.Time
}

// version is one content of a file under one name. The drive keeps all, for readers who are behind.
type version struct {
	id           int
	path, author string
	data         []byte
	modified     time.Time
	came, went   change
	// exported is a Google Doc: it has no size, and no two downloads are the same.
	exported bool
	// half is set on what an upload shows before it has ended. uploader names its process.
	half     bool
	uploader string
}

func (v version) live() bool { return v.went.number == 0 }

// drive is the shared storage, in memory.
type drive struct {
	traits
	versions []version
	folders  map[string]bool
	changes  int
}

// access is the circumstances of one request.
type access struct {
	by string
	// now is the true time, and clock what the requester takes it to be.
	now, clock time.Time
	// behind is how many of the latest changes a lookup misses, and delay how long a write stays hidden.
	behind int
	delay  time.Duration
	// These are for an upload, as in [version].
	half     bool
	uploader string
}

func (d *drive) clone(t traits) *drive {
	return &drive{t, slices.Clone(d.versions), maps.Clone(d.folders), d.changes}
}

func (d *drive) same(a, b string) bool { return a == b || d.FoldsCase && strings.EqualFold(a, b) }

func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// list gives the files of dir as the requester sees them.
func (d *drive) list(a access, dir string) (files []version) {
	sees := func(c change) bool {
		return c.number > 0 && c.number <= d.changes-a.behind && (c.by == a.by || !a.now.Before(c.public))
	}
	for _, v := range d.versions {
		if !d.same(parent(v.path), dir) || !sees(v.came) {
			continue
		}
		files = slices.DeleteFunc(files, func(old version) bool { return old.id == v.id || !d.ByID && d.same(old.path, v.path) })
		if !sees(v.went) {
			files = append(files, v)
		}
	}
	return files
}

func (d *drive) subfolders(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.folders)), func(name string) bool { return !d.same(parent(name), dir) })
}

// lookUp gives the first file of that name that the requester sees.
func (d *drive) lookUp(a access, name string) (version, bool) {
	for _, v := range d.list(a, parent(name)) {
		if d.same(v.path, name) {
			return v, true
		}
	}
	return version{}, false
}

// present gives the files that are really in dir.
func (d *drive) present(dir string) (files []version) {
	for _, v := range d.versions {
		if v.live() && parent(v.path) == dir {
			files = append(files, v)
		}
	}
	return files
}

// current is what a request that names a listed file acts on now, or nil.
func (d *drive) current(listed version) *version {
	for i, v := range d.versions {
		if v.live() && (d.ByID && v.id == listed.id || !d.ByID && d.same(v.path, listed.path)) {
			return &d.versions[i]
		}
	}
	return nil
}

// occupant is the file that a write to name replaces, or nil. Where names can repeat,
// one that the writer fails to see stays.
func (d *drive) occupant(a access, name string) *version {
	if !d.ByID {
		return d.current(version{path: name})
	}
	if seen, found := d.lookUp(a, name); found {
		if v := d.current(seen); v != nil && v.path == seen.path {
			return v
		}
	}
	return nil
}

func (d *drive) change(a access) change {
	d.changes++
	return change{a.by, d.changes, a.now.Add(a.delay)}
}

func (d *drive) mkdir(dir string) {
	for ; dir != ""; dir = parent(dir) {
		d.folders[dir] = true
	}
}

// add puts v in the place of old, if there is one.
func (d *drive) add(a access, v version, old *version) version {
	v.came, v.went = d.change(a), change{}
	if old != nil {
		old.went, v.path = v.came, old.path
		v.id = old.id
	}
	if v.id == 0 {
		v.id = v.came.number
	}
	d.mkdir(parent(v.path))
	d.versions = append(d.versions, v)
	return v
}

func (d *drive) write(a access, name string, data []byte, old *version) version {
	v := version{path: name, author: a.by, data: data, modified: a.clock, half: a.half, uploader: a.uploader}
	if d.ServerTimes {
		v.modified = a.now
	}
	return d.add(a, v, old)
}

func (d *drive) remove(a access, v *version) { v.went = d.change(a) }

func (v version) name() string { return path.Base(v.path) }
