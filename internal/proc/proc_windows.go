package proc

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"
)

// startGroup puts the program in a job object, which Windows ends when its last handle closes: also if we crash.
func startGroup(cmd *exec.Cmd) (kill func(), err error) {
	job, err := newJob()
	if err != nil {
		return nil, err
	}
	kill = sync.OnceFunc(func() { _ = windows.CloseHandle(job) })
	// Suspended, it can start no child before it is in the job.
	if err := start(cmd, windows.CREATE_SUSPENDED); err != nil {
		kill()
		return nil, err
	}
	if err := resumeInJob(cmd.Process, job); err != nil {
		kill()
		_ = cmd.Process.Kill() // The job may have ended it.
		_ = cmd.Wait()         // It says only that it was killed.
		return nil, err
	}
	return kill, nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// Breaking away is how [Detach] leaves.
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

func resumeInJob(p *os.Process, job windows.Handle) error {
	var assignErr error
	err := p.WithHandle(func(handle uintptr) { assignErr = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
	if err := errors.Join(err, assignErr); err != nil {
		return err
	}
	// Go closes the handle of the first thread, so that thread has to be looked up.
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(snapshot) //nolint:errcheck // It was only read.
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	err = windows.Thread32First(snapshot, &entry)
	for err == nil && int(entry.OwnerProcessID) != p.Pid {
		err = windows.Thread32Next(snapshot, &entry)
	}
	if err != nil {
		return err
	}
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
	if err != nil {
		return err
	}
	_, err = windows.ResumeThread(thread)
	return errors.Join(err, windows.CloseHandle(thread))
}

// startDetached leaves our job object, which may end us with it. Only trying tells whether we may.
func startDetached(cmd *exec.Cmd) error {
	var attributes syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attributes = *cmd.SysProcAttr
	}
	err := start(cmd, windows.CREATE_BREAKAWAY_FROM_JOB)
	if !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return err
	}
	// A Cmd can be started only once.
	*cmd = exec.Cmd{
		Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir,
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, SysProcAttr: &attributes,
	}
	return start(cmd, 0)
}

// start adds to cmd's attributes, which hold the command line of a [Shell].
func start(cmd *exec.Cmd, flags uint32) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.CreationFlags |= flags | windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP
	return cmd.Start()
}

// StartSession is not supported: Windows has no such sessions.
func StartSession(*exec.Cmd) error { return errors.ErrUnsupported }

// SessionOf takes each process for a session of its own.
func SessionOf(pid int32) int32 { return pid }

// withDescendants adds none: the job object ends them. Windows keeps a parent's pid after
// the parent has gone, so by then that pid may be an unrelated program's.
func withDescendants(tree, _ []*process.Process) []*process.Process { return tree }

// Parent is the process that started this one. Windows goes on giving its pid after it has ended, so this holds its handle.
type Parent struct {
	handle windows.Handle
	// missed is set if it ended before the watch began.
	missed bool
}

// WatchParent begins to watch it, until [Parent.Close].
func WatchParent() Parent {
	// One that may not be opened, such as a service, never counts as gone.
	pid := os.Getppid()
	handle, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	return Parent{handle, pid > 0 && errors.Is(err, windows.ERROR_INVALID_PARAMETER)}
}

// Gone reports whether it has ended.
func (p Parent) Gone() bool {
	event, err := windows.WaitForSingleObject(p.handle, 0)
	return p.missed || err == nil && event == windows.WAIT_OBJECT_0
}

// Close ends the watch.
func (p Parent) Close() {
	_ = windows.CloseHandle(p.handle) // There may be none.
}

// Shell runs a command line in cmd.exe. It passes the line as it is, since cmd.exe does not read Go's quoting.
func Shell(line string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`}
	return cmd
}
