// Package userpath reads paths as people type them, where no shell has seen them first.
package userpath

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Absolute resolves a path typed in dir, or in the working directory if dir is empty. The empty path stays empty.
func Absolute(path, dir string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		path = home + path[1:]
	}
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// Within reports whether path is dir or lies in it. It follows no link.
func Within(path, dir string) bool {
	_, inside := Inside(dir, path)
	return inside
}

// Inside gives path as seen from dir, if it is dir or lies in it. It follows no link.
func Inside(dir, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// Resolve follows the links in as much of an absolute path as exists.
func Resolve(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return Absolute(real, "")
	}
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}

// ReadHead reads at most the first limit bytes of a file, since one that a person names can have any size.
func ReadHead(path string, limit int64) ([]byte, error) {
	file, err := statefile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
