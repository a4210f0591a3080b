// Package notify shows a notification on the user's desktop.
package notify

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	timeout  = 2 * time.Second
	maxBytes = 400
)

// Desktop shows title and body as plain text, or does nothing if there is no desktop.
// It returns within two seconds.
func Desktop(ctx context.Context, title, body string) {
	show(ctx, runtime.GOOS, atHome(), title, body)
}

// atHome reports whether this process has its account's own home folder. One with
// another or none, such as a test, does not go looking for the account's desktop.
func atHome() bool {
	account, err := user.Current()
	if err != nil {
		return false
	}
	home, err := os.UserHomeDir()
	return err == nil && filepath.Clean(home) == filepath.Clean(account.HomeDir)
}

func show(ctx context.Context, system string, atHome bool, title, body string) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	title = plaintext.Cut(plaintext.Line(title), maxBytes)
	body = plaintext.Cut(plaintext.Block(body), maxBytes)

	var cmd *exec.Cmd
	switch bus := sessionBus(atHome); {
	case system == "darwin" && atHome:
		cmd = osascript(ctx, title, body)
	case system == "windows" && atHome:
		cmd = toast(ctx, title, body)
	case system != "darwin" && system != "windows" && bus != "":
		cmd = notifySend(ctx, bus, title, body)
	default:
		return
	}
	_ = cmd.Run() // The mail is there whether or not this was seen.
}

// sessionBus is the desktop's D-Bus address. Cron passes none on, so the usual socket is tried.
func sessionBus(atHome bool) string {
	if address := os.Getenv("DBUS_SESSION_BUS_ADDRESS"); address != "" || !atHome {
		return address
	}
	socket := filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid())), "bus")
	if info, err := os.Stat(socket); err != nil || info.Mode().Type() != fs.ModeSocket {
		return ""
	}
	return "unix:path=" + socket
}

func notifySend(ctx context.Context, bus, title, body string) *exec.Cmd {
	// In the body alone, notify-send reads backslash escapes and the desktop reads markup.
	body = strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(body)
	cmd := exec.CommandContext(ctx, "notify-send", "--app-name=Fleetpost", "--", title, body)
	// Under a timer's C locale it would refuse any text but ASCII.
	cmd.Env = append(os.Environ(), "DBUS_SESSION_BUS_ADDRESS="+bus, "LC_ALL=C.UTF-8")
	return cmd
}

func osascript(ctx context.Context, title, body string) *exec.Cmd {
	return exec.CommandContext(ctx, "osascript",
		"-e", "on run argv",
		"-e", "display notification (item 2 of argv) with title (item 1 of argv)",
		"-e", "end run",
		"--", title, body)
}

// Windows shows toasts only for a registered application, so this one goes by PowerShell's id.
const toastScript = `$toasts = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; ` +
	`$xml = $toasts::GetTemplateContent('ToastText02'); ` +
	`$lines = $xml.GetElementsByTagName('text'); ` +
	`$lines.Item(0).InnerText = $env:FLEETPOST_TITLE; ` +
	`$lines.Item(1).InnerText = $env:FLEETPOST_BODY; ` +
	`$toasts::CreateToastNotifier('{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe')` +
	`.Show([Windows.UI.Notifications.ToastNotification]::new($xml))`

func toast(ctx context.Context, title, body string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "powershell", "-NoProfile", "-NonInteractive", "-Command", toastScript)
	cmd.Env = append(os.Environ(), "FLEETPOST_TITLE="+title, "FLEETPOST_BODY="+body)
	return cmd
}
