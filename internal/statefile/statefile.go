// Package statefile keeps local state in plain files that a kill or a power cut
// leaves either old or new, never in between.
package statefile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const tempPrefix = ".tmp-"

// Write replaces path with data, readable by the owner alone, making its folder if need be.
func Write(path string, data []byte) error {
	temp, err := Stage(filepath.Dir(path), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err != nil {
		return err
	}
	if err := Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return SyncDir(filepath.Dir(path))
}

// Stage writes a durable temporary file in dir, for the caller to rename or remove.
func Stage(dir string, write func(io.Writer) error) (path string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return "", err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// SyncDir makes the renames into dir durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // A directory cannot be flushed there.
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("flushing %s: %w", dir, err)
	}
	return nil
}

// IsTemp reports whether name is that of a file from [Stage].
func IsTemp(name string) bool {
	return strings.HasPrefix(name, tempPrefix)
}
