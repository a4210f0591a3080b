package statefile

import (
	"bytes"
	"os"
)

// Exists reports whether there is anything at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// WriteIfChanged is [Write], unless the file holds data already.
func WriteIfChanged(path string, data []byte) error {
	if old, err := ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return Write(path, data)
}
