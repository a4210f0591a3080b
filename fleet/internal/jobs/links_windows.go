package jobs

import (
	"io/fs"
	"os"
	"syscall"
)

// hasOtherNames reports whether a file is a hard link.
func hasOtherNames(file *os.File, _ fs.FileInfo) bool {
	var info syscall.ByHandleFileInformation
	return syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &info) != nil || info.NumberOfLinks > 1
}
