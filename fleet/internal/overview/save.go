package overview

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// SavePage writes the page to a file in one step, so that a browser or a web server never reads half of it.
// A new file is for its owner alone. One that is replaced keeps its permissions.
func (o Overview) SavePage(path string) error {
	mode, err := checkTarget(path)
	if err != nil {
		return err
	}
	if err := o.replace(userpath.Resolve(userpath.Absolute(path, "")), mode); err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err // Its path is that of the temporary file.
		}
		return fault.New(fault.Failed, "cannot write %s: %w", path, err).Fix("Name a file in a folder that you can write to, on a disk with room.")
	}
	return nil
}

// checkTarget gives the permissions that the file is to have.
func checkTarget(path string) (fs.FileMode, error) {
	const hint = "Name a file, such as fleet.html."
	if path == "" || path == "-" || os.IsPathSeparator(path[len(path)-1]) {
		return 0, fault.New(fault.BadInput, "%q is not a file's name", path).Fix(hint)
	}
	if folder, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) || err == nil && !folder.IsDir() {
		return 0, fault.New(fault.BadInput, "cannot write %s: there is no folder %s", path, filepath.Dir(path)).Fix("Make that folder, or name another.")
	}
	existing, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0o600, nil
	case err != nil:
		return 0, fault.New(fault.BadInput, "cannot write %s: %w", path, errors.Unwrap(err)).Fix(hint)
	case existing.IsDir():
		return 0, fault.New(fault.BadInput, "%s is a folder", path).Fix("Name a file, such as %s.", filepath.Join(path, "fleet.html"))
	case !existing.Mode().IsRegular(): // Renaming would replace the device or the pipe itself.
		return 0, fault.New(fault.BadInput, "%s is not an ordinary file", path).Fix(hint)
	}
	return existing.Mode().Perm(), nil
}

func (o Overview) replace(path string, mode fs.FileMode) error {
	temp, err := statefile.Stage(filepath.Dir(path), o.WritePage)
	if err != nil {
		return err
	}
	_ = os.Chmod(temp, mode) // Some file systems have no permissions.
	if err := statefile.Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return nil
}
