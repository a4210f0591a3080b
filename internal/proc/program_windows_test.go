package proc_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestBatchFileGetsItsArgumentsAsText(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "Program Files")
	testkit.Must(t, os.Mkdir(dir, 0o700))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "shim.cmd"), []byte("@echo %*\r\n"), 0o700))
	t.Setenv("PATH", dir+";"+os.Getenv("PATH"))

	var output strings.Builder
	cmd := proc.Program("shim", "", "a&echo.b", `url="http://c"`)
	cmd.Stdin, cmd.Stdout = strings.NewReader("echo the input\r\n"), &output
	testkit.Must(t, proc.Run(t.Context(), cmd, ""))
	if got, want := strings.TrimSpace(output.String()), `"" "a&echo.b" "url=""http://c"""`; got != want {
		t.Errorf("it printed %s, want %s", got, want)
	}
	for _, word := range []string{"%PATH%", "a\nb", `a\`} {
		if err := proc.Run(t.Context(), proc.Program("shim", word), ""); err == nil || !strings.Contains(err.Error(), "batch file") {
			t.Errorf("%q gave %v", word, err)
		}
	}
}

// A shim of npm's hands its arguments on, so they are read twice by cmd.exe and then by the program: here, this test.
func TestShimHandsOnItsArgumentsAndInputUnchanged(t *testing.T) {
	if os.Getenv("BEHIND_A_SHIM") != "" {
		input, err := io.ReadAll(os.Stdin)
		testkit.Must(t, err)
		fmt.Printf("%q %q\n", flag.Args(), input)
		return
	}
	program, err := os.Executable()
	testkit.Must(t, err)
	shim := filepath.Join(t.TempDir(), "shim.cmd")
	testkit.Must(t, os.WriteFile(shim, fmt.Appendf(nil, "@\"%s\" -test.run=%s -- %%*\r\n", program, t.Name()), 0o700))
	t.Setenv("BEHIND_A_SHIM", "1")

	const task = "echo run& echo %PATH%\r\nexit 3\r\n"
	args := []string{"--tools", "", `C:\Users\A & B (2)\mcp.json`, `url="http://127.0.0.1:1/mcp"`, "mcp__fleet__*", "a|b>c^d"}
	var output strings.Builder
	cmd := proc.Program(shim, args...)
	cmd.Stdin, cmd.Stdout = strings.NewReader(task), &output
	testkit.Must(t, proc.Run(t.Context(), cmd, ""))
	if want := fmt.Sprintf("%q %q\n", args, task); !strings.HasPrefix(output.String(), want) {
		t.Errorf("it printed %s, want %s", &output, want)
	}
}
