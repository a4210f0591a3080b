package git

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Encoding is what the attributes of a path mean for a text, which git stores as UTF-8.
type Encoding struct {
	// Name is the working-tree-encoding, or "" if a checkout has the text as it is stored.
	Name string
	// Lacks says that a checkout cannot write the text in that encoding.
	Lacks bool
}

// EncodingOf tries text at path, under the work tree's attributes. It stores nothing.
func (r Repo) EncodingOf(ctx context.Context, path, text string) (Encoding, error) {
	view, remove, err := r.withAttributes("* -text -filter -ident !eol\n")
	if err != nil {
		return Encoding{}, err
	}
	defer remove()
	view.WorkTree, view.Env = r.WorkTree, nil
	if err := os.Mkdir(filepath.Join(view.Dir, "objects"), 0o700); err != nil {
		return Encoding{}, err
	}
	answer, err := view.Output(ctx, "check-attr", "-z", "working-tree-encoding", "--", path)
	if err != nil {
		return Encoding{}, err
	}
	name := strings.TrimSuffix(strings.TrimPrefix(answer, path+"\x00working-tree-encoding\x00"), "\x00")
	switch strings.ToLower(name) {
	case "", "unspecified", "unset", "utf-8", "utf8":
		return Encoding{}, nil
	}
	survives, err := view.survivesCheckout(ctx, path, text)
	return Encoding{Name: name, Lacks: !survives}, err
}

// Decoded gives the files of a checkout of tree in the encoding that git stores, by path. It changes nothing else in them.
// It fails with [fault.BadInput] for one that is not in its working-tree-encoding.
func (r Repo) Decoded(ctx context.Context, tree string, files map[string][]byte) (map[string][]byte, error) {
	attributes, err := r.attributesIn(ctx, tree, slices.Collect(maps.Keys(files)))
	if err != nil {
		return nil, err
	}
	decoded := maps.Clone(files)
	for path, content := range files {
		if encoding := attributes[path].encoding(); encoding != "" {
			decoded[path], err = r.decode(ctx, encoding, content)
			if err != nil {
				return nil, fault.New(fault.BadInput, "%q is not in its encoding, %s: %w", path, encoding, err)
			}
		}
	}
	return decoded, nil
}

func (r Repo) decode(ctx context.Context, encoding string, content []byte) ([]byte, error) {
	view, remove, err := r.withAttributes("* -text -filter -ident !eol working-tree-encoding=" + encoding + "\n")
	if err != nil {
		return nil, err
	}
	defer remove()
	view.WorkTree = view.Dir
	id, err := view.Feed(ctx, string(content), "hash-object", "-w", "--stdin", "--path=file")
	if err != nil {
		return nil, err
	}
	var stored bytes.Buffer
	err = r.Stream(ctx, nil, &stored, "cat-file", "blob", id)
	return stored.Bytes(), err
}

// survivesCheckout reads the result back, since git only warns of text that it cannot convert.
func (r Repo) survivesCheckout(ctx context.Context, path, text string) (bool, error) {
	stored, err := r.Feed(ctx, text, "hash-object", "-w", "--stdin", "--no-filters")
	if err != nil {
		return false, err
	}
	var checkedOut strings.Builder
	if err := r.Stream(ctx, nil, &checkedOut, "cat-file", "--filters", "--path="+path, stored); err != nil {
		return false, err
	}
	// Only with -w does it fail on bytes that are not in the encoding.
	again, err := r.Feed(ctx, checkedOut.String(), "hash-object", "-w", "--stdin", "--path="+path)
	if ExitCode(err) > 0 {
		return false, nil
	}
	return again == stored, err
}
