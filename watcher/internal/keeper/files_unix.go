//go:build unix

package keeper

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// duplicate gives a file to pass to a child, or nil for nil. Passing a socket's own File would make the socket blocking.
func duplicate(conn syscall.Conn) (*os.File, error) {
	if conn == nil {
		return nil, nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	var copyErr error
	err = raw.Control(func(fd uintptr) { copied, copyErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, copyErr); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), "held"), nil
}

// inherited gives one of the [heldFiles], and keeps it from this process's children.
func inherited(index int) *os.File {
	const first = 3 // after the standard three
	unix.CloseOnExec(first + index)
	return os.NewFile(uintptr(first+index), "held")
}
