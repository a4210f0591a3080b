package userpath

import (
	"path/filepath"
)

// Resolve follows the links in as much of an absolute path as exists.
func Resolve(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return Absolute(real, "")
	}
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}
