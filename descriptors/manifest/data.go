package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (r *reader) data(d *draft) {
	const maxEntries = 100
	valid := r.innerPath
	if d.Container != nil {
		valid = r.mountPath
	}
	d.Data = r.set(d.fields["data"], "data", valid)
	if len(d.Data) > maxEntries {
		r.report(d.fields["data"], "Name a directory that holds them.", "data has more than %d directories", maxEntries)
		return
	}
	r.formerData(d)
	for _, outer := range d.Data {
		if i := slices.IndexFunc(d.Data, func(inner string) bool { return strings.HasPrefix(inner, outer+"/") }); i >= 0 {
			r.report(d.fields["data"], "Keep only the outer one.", "data directory %s lies inside %s", quote(d.Data[i]), quote(outer))
		}
	}
}

// formerData takes a container's paths from any service, which may have been a container.
func (r *reader) formerData(d *draft) {
	d.DroppedData = r.set(d.fields["dropped_data"], "dropped_data", r.formerPath)
	taken := map[string]bool{}
	for _, e := range r.entries(d.fields["renamed_data"], "renamed_data") {
		from := r.checked(e.key, "renamed_data", r.formerPath)
		to := r.checked(e.value, "the new name of "+quote(from), r.formerPath)
		switch {
		case from == "" || to == "":
		case !slices.Contains(d.Data, to):
			r.report(e.key, "Write `old: new`, and list the new name under data.", "renamed_data leads from %s to %s, which is not in data", quote(from), quote(to))
		case slices.ContainsFunc(d.Data, func(entry string) bool { return nested(entry, from) }):
			r.report(e.key, "Choose a new name that is neither inside the old one nor around it.", "renamed_data moves %s, which data still uses", quote(from))
		case taken[to]:
			r.report(e.key, "Move the files of one of them by hand.", "renamed_data gives the name %s twice", quote(to))
		case d.RenamedData == nil:
			d.RenamedData = map[string]string{from: to}
		default:
			d.RenamedData[from] = to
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
