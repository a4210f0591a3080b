package git

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
)

// maxHops is where Linux gives up on a chain of links.
const maxHops = 40

// Links has the text of each symbolic link of a commit, by its path.
type Links map[string]string

// Links reads those of a commit or a tree.
func (r Repo) Links(ctx context.Context, tree string) (Links, error) {
	entries, err := r.Entries(ctx, tree)
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Mode != "120000" })
	if len(entries) == 0 {
		return nil, err
	}
	var ids, texts strings.Builder
	for _, e := range entries {
		ids.WriteString(e.ID + "\n")
	}
	if err := r.Stream(ctx, strings.NewReader(ids.String()), &texts, "cat-file", "--batch=%(objectsize)"); err != nil {
		return nil, err
	}
	links, rest := Links{}, texts.String()
	for _, e := range entries {
		header, after, _ := strings.Cut(rest, "\n")
		size, err := strconv.Atoi(header)
		if err != nil {
			return nil, err
		}
		links[e.Path], rest = after[:size], after[size+1:]
	}
	return links, nil
}

// Route resolves a link name by name, as the system would. It gives each link that it passes, the
// first included, and then where it ends, unless that is outside the repository or nowhere.
func (l Links) Route(link string) (stops []string) {
	at, ahead := ".", strings.Split(link, "/")
	for len(ahead) > 0 {
		at, ahead = path.Join(at, ahead[0]), ahead[1:]
		if at == ".." {
			return stops
		}
		target, isLink := l[at]
		if !isLink {
			continue
		}
		if len(stops) == maxHops {
			return stops
		}
		stops = append(stops, at)
		if path.IsAbs(target) {
			return stops
		}
		at, ahead = path.Dir(at), append(strings.Split(target, "/"), ahead...)
	}
	return append(stops, at)
}
