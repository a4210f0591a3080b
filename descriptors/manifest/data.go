package manifest

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxDirectories = 100

func (r *reader) data(d *draft) {
	valid := r.innerPath
	if d.Container != nil {
		valid = r.mountPath
	}
	d.Data = r.set(d.fields["data"], "data", valid)
	if len(d.Data) > maxDirectories {
		r.report(d.fields["data"], "Name a directory that holds them.", "data has more than %d directories", maxDirectories)
		return
	}
	r.sharedData(d, valid)
	r.formerData(d)
	r.formerSharedData(d)
	for _, outer := range d.Data {
		if i := slices.IndexFunc(d.Data, func(inner string) bool { return strings.HasPrefix(inner, outer+"/") }); i >= 0 {
			r.report(d.fields["data"], "Keep only the outer one.", "data directory %s lies inside %s", quote(d.Data[i]), quote(outer))
		}
	}
}

// directories gives those of data and of shared_data.
func (d *draft) directories() []string {
	return slices.Concat(d.Data, slices.Sorted(maps.Keys(d.SharedData)))
}

func (d *draft) shares(name string) bool {
	return slices.Contains(slices.Collect(maps.Values(d.SharedData)), name)
}

func (r *reader) sharedData(d *draft, valid check) {
	entries := r.entries(d.fields["shared_data"], "shared_data")
	if len(entries) > maxDirectories {
		r.report(d.fields["shared_data"], "Name a directory that holds them.", "shared_data has more than %d directories", maxDirectories)
		return
	}
	for _, e := range entries {
		dir := r.checked(e.key, "shared_data", valid)
		name := r.checked(e.value, "the shared name of "+quote(e.key.Value), r.sharedName)
		others := d.directories()
		switch i := slices.IndexFunc(others, func(other string) bool { return nested(other, dir) }); {
		case dir == "" || name == "":
		case i >= 0:
			r.report(e.key, "List a directory once, under data or under shared_data, and none inside another.", "shared_data %s overlaps %s", quote(dir), quote(others[i]))
		case d.shares(name):
			r.report(e.key, "Give each directory a name of its own.", "shared_data gives the name %s twice", quote(name))
		default:
			d.SharedData = with(d.SharedData, dir, name)
		}
	}
}

// sharedName has the shape of a service's name, since it is a folder too.
func (r *reader) sharedName(n *yaml.Node, what, name string) string {
	if isNull(n) || CheckName(name) != nil {
		r.report(n, "Write a name such as media: at most 40 lower-case letters and digits, with single '-' or '_' between them.", "%s cannot be %s", what, quote(name))
		return ""
	}
	return name
}

// formerData takes a container's paths from any service, which may have been a container.
func (r *reader) formerData(d *draft) {
	d.DroppedData = r.set(d.fields["dropped_data"], "dropped_data", r.formerPath)
	taken, directories := map[string]bool{}, d.directories()
	for _, e := range r.entries(d.fields["renamed_data"], "renamed_data") {
		from := r.checked(e.key, "renamed_data", r.formerPath)
		to := r.checked(e.value, "the new name of "+quote(from), r.formerPath)
		switch {
		case from == "" || to == "":
		case !slices.Contains(directories, to):
			r.report(e.key, "Write `old: new`, and list the new name under data.", "renamed_data leads from %s to %s, which is not in data", quote(from), quote(to))
		case slices.ContainsFunc(directories, func(entry string) bool { return nested(entry, from) }):
			r.report(e.key, "Choose a new name that is neither inside the old one nor around it.", "renamed_data moves %s, which data still uses", quote(from))
		case taken[to]:
			r.report(e.key, "Move the files of one of them by hand.", "renamed_data gives the name %s twice", quote(to))
		default:
			d.RenamedData = with(d.RenamedData, from, to)
		}
		taken[to] = true
	}
}

func (r *reader) formerSharedData(d *draft) {
	d.DroppedSharedData = r.set(d.fields["dropped_shared_data"], "dropped_shared_data", r.sharedName)
	taken := map[string]bool{}
	for _, e := range r.entries(d.fields["renamed_shared_data"], "renamed_shared_data") {
		from := r.checked(e.key, "a name in renamed_shared_data", r.sharedName)
		to := r.checked(e.value, "the new name of "+quote(from), r.sharedName)
		switch {
		case from == "" || to == "":
		case !d.shares(to):
			r.report(e.key, "Write `old: new`, and use the new name in shared_data.", "renamed_shared_data leads from %s to %s, which is not a name in shared_data", quote(from), quote(to))
		case d.shares(from):
			r.report(e.key, "Remove the old name from one of them.", "renamed_shared_data moves %s, which shared_data still uses", quote(from))
		case taken[to]:
			r.report(e.key, "Move the files of one of them by hand.", "renamed_shared_data gives the name %s twice", quote(to))
		default:
			d.RenamedSharedData = with(d.RenamedSharedData, from, to)
		}
		taken[to] = true
	}
}

func (r *reader) formerPath(n *yaml.Node, what, value string) string {
	if strings.HasPrefix(value, "/") {
		return r.mountPath(n, what, value)
	}
	return r.innerPath(n, what, value)
}

// nested reports whether two data directories are the same, or one lies in the other.
func nested(a, b string) bool {
	a, b = strings.TrimPrefix(a, "/")+"/", strings.TrimPrefix(b, "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// with sets a key in a map that may be nil.
func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}
