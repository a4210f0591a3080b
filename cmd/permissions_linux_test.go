package cmd_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// unprivileged runs `fleet` so that permissions hold it, even if the tests run as root.
func (m *machine) unprivileged(args ...string) *run {
	m.t.Helper()
	r := &run{t: m.t, cmd: m.command("fleet", args...)}
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	if os.Getuid() == 0 {
		ids := []syscall.SysProcIDMap{{ContainerID: 1000, HostID: 0, Size: 1}}
		r.cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	}
	if err := r.cmd.Start(); err != nil {
		m.t.Skipf("as root, needs user namespaces: %v", err)
	}
	return r.wait()
}

func TestAnInboxThatMayNotBeReadIsNotEmpty(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop, desktop := pair(t, remote)
	laptop.send("desktop", "Build", "Build it")
	for _, mode := range []os.FileMode{0o300, 0o600} {
		testkit.Must(t, os.Chmod(inbox(remote, "desktop"), mode))
		desktop.unprivileged("sync").exits(exitError).says("Let this user read")
	}
	testkit.Must(t, os.Chmod(inbox(remote, "desktop"), 0o700))
	desktop.unprivileged("sync").exits(exitNews)
}
