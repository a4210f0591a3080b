package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Assignment sets one key. A relative path in Value will be read as relative to the file.
type Assignment struct{ Key, Value string }

// Write sets keys in the file at path, atomically and readable by the owner only. It
// creates a commented file, or keeps every other line of an existing one, as UTF-8.
func Write(path string, set []Assignment) error {
	text, err := edited(path, set)
	if err != nil {
		return err
	}
	// A file linked from a dotfiles folder stays linked.
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	if err := statefile.Write(path, []byte(text)); err != nil {
		return fault.New(fault.BadSettings, "cannot write the settings to %s: %w", path, err).
			Fix("Make its folder writable, or choose another place with --config.")
	}
	return nil
}

// Preview gives what [Load] would read from [Target] after a [Write] there, and writes nothing.
func Preview(src Source, set []Assignment) (*Settings, error) {
	dir, err := src.workDir()
	if err != nil {
		return nil, err
	}
	path, err := Target(src)
	if err != nil {
		return nil, err
	}
	text, err := edited(path, set)
	if err != nil {
		return nil, err
	}
	return resolve(file{File: dotenv.Parse(text), path: path}, dir)
}

func edited(path string, set []Assignment) (string, error) {
	text, err := dotenv.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		text = template(set)
	} else if err != nil {
		return "", err
	}
	for _, a := range set {
		text, err = dotenv.Set(text, a.Key, a.Value)
		if err != nil {
			return "", err
		}
	}
	return text, nil
}

// template is a new file, with the keys that set leaves out as comments.
func template(set []Assignment) string {
	var text strings.Builder
	text.WriteString("# Fleetpost settings. A variable set in the environment wins over this file.\n")
	for _, row := range rows {
		if row.about == "" {
			continue
		}
		prefix := "#"
		if slices.ContainsFunc(set, func(a Assignment) bool { return a.Key == row.key }) {
			prefix = ""
		}
		fmt.Fprintf(&text, "\n# %s\n%s%s=%q\n", row.about, prefix, row.key, cmp.Or(row.example, row.fallback))
	}
	return text.String()
}
