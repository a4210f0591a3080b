package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Conversion is a path at which a checkout has something other than the stored bytes.
type Conversion struct {
	Path string
	// ID is the blob, or the submodule's commit.
	ID        string
	Submodule bool
	LFS       bool
	// Text lists the attributes that change a file's text, such as "eol=crlf ident=set".
	Text string
}

// Conversions lists those of a commit or a tree, in git's order. It leaves out a submodule that a clone would skip.
func (r Repo) Conversions(ctx context.Context, tree string) ([]Conversion, error) {
	entries, err := r.Entries(ctx, tree)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		paths = append(paths, e.Path)
	}
	attributes, err := r.attributes(ctx, entries, paths)
	if err != nil {
		return nil, err
	}
	var modules map[string]submodule
	if slices.ContainsFunc(entries, Entry.IsSubmodule) {
		modules, err = r.submodules(ctx, tree)
		if err != nil {
			return nil, err
		}
	}
	var conversions []Conversion
	for _, e := range entries {
		c := Conversion{Path: e.Path, ID: e.ID, Submodule: e.IsSubmodule() && !modules[e.Path].skipped}
		if e.isFile() {
			c.LFS, c.Text = attributes[e.Path].inLFS(), attributes[e.Path].conversions()
		}
		if c.Submodule || c.LFS || c.Text != "" {
			conversions = append(conversions, c)
		}
	}
	return conversions, nil
}

// InLFS gives those of the paths that the attributes of a commit or a tree put in Git LFS. They need not exist.
func (r Repo) InLFS(ctx context.Context, tree string, paths ...string) ([]string, error) {
	attributes, err := r.attributesIn(ctx, tree, paths)
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !attributes[path].inLFS() }), err
}

// ConvertedOnAdd says which of the paths have attributes, in a commit or a tree, by which [Repo.Add] may change their content.
func (r Repo) ConvertedOnAdd(ctx context.Context, tree string, paths []string) (map[string]bool, error) {
	attributes, err := r.attributesIn(ctx, tree, paths)
	converted := make(map[string]bool)
	for path, a := range attributes {
		converted[path] = slices.ContainsFunc([]string{"text", "crlf", "eol", "ident"}, func(name string) bool { return a[name] != "" && a[name] != "unset" })
	}
	return converted, err
}

// Add stores content for a path as `git add` would under the work tree's attributes, and gives the blob's id.
// The content is taken to be in the encoding that is stored, and no filter runs.
func (r Repo) Add(ctx context.Context, path string, content []byte) (string, error) {
	view, remove, err := r.withAttributes("* !working-tree-encoding\n")
	if err != nil {
		return "", err
	}
	defer remove()
	view.WorkTree = r.WorkTree
	return view.Feed(ctx, string(content), "hash-object", "-w", "--stdin", "--path="+path)
}

// withAttributes gives r's objects in a temporary repository in which overrides takes the place of [verbatim].
// It has an empty index and no settings, so no filter is defined.
func (r Repo) withAttributes(overrides string) (view Repo, remove func(), err error) {
	dir, err := os.MkdirTemp("", "fleetpost-attributes")
	if err != nil {
		return Repo{}, nil, err
	}
	remove = func() { _ = os.RemoveAll(dir) } // It holds nothing of value.
	err = errors.Join(
		os.Mkdir(filepath.Join(dir, "refs"), 0o700),
		os.Mkdir(filepath.Join(dir, "info"), 0o700),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "info", "attributes"), []byte(overrides), 0o600))
	if err != nil {
		remove()
		return Repo{}, nil, err
	}
	return Repo{Dir: dir, Env: []string{"GIT_OBJECT_DIRECTORY=" + r.objects()}}, remove, nil
}

// Entry is a file, a link or a submodule of a tree.
type Entry struct {
	Mode, ID, Path string
	Size           int64
}

func (e Entry) isFile() bool { return strings.HasPrefix(e.Mode, "100") }

// IsSubmodule reports whether the entry's ID is a commit of another repository.
func (e Entry) IsSubmodule() bool { return e.Mode == "160000" }

// Entries lists all of a commit or a tree, in git's order.
func (r Repo) Entries(ctx context.Context, tree string) ([]Entry, error) {
	return r.list(ctx, "-r", tree)
}

func (r Repo) list(ctx context.Context, args ...string) (entries []Entry, err error) {
	listing, err := r.Output(ctx, append([]string{"ls-tree", "-z", "--long", "--full-tree"}, args...)...)
	for line := range strings.SplitSeq(listing, "\x00") {
		about, path, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 4 {
			size, _ := strconv.ParseInt(fields[3], 10, 64) // A submodule has none.
			entries = append(entries, Entry{fields[0], fields[2], path, size})
		}
	}
	return entries, err
}

// attributes holds one path's, by name. A value may be "set" or "unset".
type attributes map[string]string

func (a attributes) inLFS() bool { return a["filter"] == "lfs" }

// encoding is empty if a checkout has the text as it is stored.
func (a attributes) encoding() string {
	if name := a["working-tree-encoding"]; name != "unset" && !strings.EqualFold(name, "UTF-8") {
		return name
	}
	return ""
}

// conversions leaves out `text` alone and `eol=lf`, which change a file only as it is added.
func (a attributes) conversions() string {
	var names []string
	if a["eol"] == "crlf" && a["text"] != "unset" {
		names = append(names, "eol", "text")
	}
	if a["ident"] == "set" {
		names = append(names, "ident")
	}
	if a.encoding() != "" {
		names = append(names, "working-tree-encoding")
	}
	for i, name := range names {
		names[i] = name + "=" + a[name]
	}
	return strings.Join(names, " ")
}

// attributesIn is [Repo.attributes] for the entries of a commit or a tree.
func (r Repo) attributesIn(ctx context.Context, tree string, paths []string) (map[string]attributes, error) {
	entries, err := r.Entries(ctx, tree)
	if err != nil {
		return nil, err
	}
	return r.attributes(ctx, entries, paths)
}

// attributes gives what the .gitattributes files among entries say of each path.
func (r Repo) attributes(ctx context.Context, entries []Entry, paths []string) (map[string]attributes, error) {
	var index strings.Builder
	for _, e := range entries {
		if e.isFile() && path.Base(e.Path) == ".gitattributes" {
			fmt.Fprintf(&index, "%s %s\t%s\x00", e.Mode, e.ID, e.Path)
		}
	}
	found := map[string]attributes{}
	if index.Len() == 0 || len(paths) == 0 {
		return found, nil
	}
	view, remove, err := r.withAttributes("")
	if err != nil {
		return nil, err
	}
	defer remove()
	view.WorkTree = view.Dir // An empty one, so that git does not take the current folder for it.
	if err := view.Stream(ctx, strings.NewReader(index.String()), nil, "update-index", "-z", "--index-info"); err != nil {
		return nil, err
	}
	out, err := view.Feed(ctx, strings.Join(paths, "\x00")+"\x00", "check-attr", "--cached", "--all", "--stdin", "-z")
	for parts := strings.Split(out, "\x00"); len(parts) >= 3; parts = parts[3:] {
		if found[parts[0]] == nil {
			found[parts[0]] = attributes{}
		}
		found[parts[0]][parts[1]] = parts[2]
	}
	return found, err
}

// setting is a line of a file in git's configuration format.
type setting struct{ key, value string }

// settingsIn reads such a file at the root of a commit or a tree, if it has one, and follows no include.
func (r Repo) settingsIn(ctx context.Context, tree, file string) (settings []setting, err error) {
	if listed, err := r.list(ctx, tree, "--", file); len(listed) == 0 {
		return nil, err
	}
	listing, err := r.Output(ctx, "config", "--no-includes", "--blob", tree+":"+file, "--list", "-z")
	for line := range strings.SplitSeq(listing, "\x00") {
		if key, value, found := strings.Cut(line, "\n"); found {
			settings = append(settings, setting{key, value})
		}
	}
	return settings, err
}
