package notify

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

const (
	title = `--help "; $(x) <b>`
	body  = `<a href="x">&</a> \n 'é'`
)

// standIn replaces the PATH with notifiers that run script, and gives a way to read what they printed.
func standIn(t *testing.T, script string) (printed func() []string) {
	testkit.Need(t, "/bin/sh")
	dir := t.TempDir()
	for _, name := range []string{"notify-send", "osascript", "powershell"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nexec >\"$PATH/out\"\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	t.Setenv("HOME", dir)
	t.Setenv("XDG_RUNTIME_DIR", dir)
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "")
	return func() []string {
		out, _ := os.ReadFile(filepath.Join(dir, "out")) // None if nothing ran.
		return slices.DeleteFunc(strings.Split(string(out), "\n"), func(line string) bool { return line == "" })
	}
}

func TestTextStaysText(t *testing.T) {
	for system, want := range map[string][]string{
		"linux":   {"--", title, `&lt;a href="x"&gt;&amp;&lt;/a&gt; \\n 'é'`},
		"darwin":  {"end run", "--", title, body},
		"windows": {toastScript, title, body},
	} {
		t.Run(system, func(t *testing.T) {
			printed := standIn(t, `printf '%s\n' "$@" "$FLEETPOST_TITLE" "$FLEETPOST_BODY"`)
			t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nowhere")
			show(t.Context(), system, true, title, body)
			if got := printed(); len(got) < 3 || !slices.Equal(got[len(got)-len(want):], want) {
				t.Errorf("got %q, want it to end in %q", got, want)
			}
		})
	}
}

func TestOnlyTheAccountsOwnProcessLooksForItsDesktop(t *testing.T) {
	printed := standIn(t, `echo "bus $DBUS_SESSION_BUS_ADDRESS"`)
	show(t.Context(), "linux", true, title, body) // There is no bus yet.

	t.Chdir(os.Getenv("XDG_RUNTIME_DIR")) // A socket's path must be short.
	bus, err := net.Listen("unix", "bus")
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Close()
	Desktop(t.Context(), title, body)
	show(t.Context(), "darwin", false, title, body)
	show(t.Context(), "windows", false, title, body)
	if got := printed(); len(got) > 0 {
		t.Fatalf("a notifier ran: %q", got)
	}

	show(t.Context(), "linux", true, title, body) // As under cron.
	if got, want := printed(), []string{"bus unix:path=" + os.Getenv("XDG_RUNTIME_DIR") + "/bus"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStuckNotifierIsGivenUp(t *testing.T) {
	standIn(t, "exec "+testkit.Need(t, "sleep")+" 60")
	start := time.Now()
	show(t.Context(), "darwin", true, title, body)
	if waited := time.Since(start); waited < timeout || waited > 30*time.Second {
		t.Errorf("waited %s", waited)
	}
}
