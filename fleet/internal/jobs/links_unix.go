//go:build unix

package jobs

import (
	"io/fs"
	"os"
	"syscall"
)

// hasOtherNames reports whether a file is a hard link.
func hasOtherNames(_ *os.File, info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return !ok || stat.Nlink > 1
}
