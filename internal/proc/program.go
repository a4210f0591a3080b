package proc

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/fleetpost/fleetpost/internal/userpath"
)

// Program is [exec.Command] for a program that on Windows may be a batch file, as those that npm installs are.
// Windows hands such a file's arguments to cmd.exe, which does not read Go's quoting.
func Program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	if extension := strings.ToLower(filepath.Ext(cmd.Path)); runtime.GOOS != "windows" || cmd.Err != nil || extension != ".cmd" && extension != ".bat" {
		return cmd
	}
	var words []string
	for _, word := range append([]string{cmd.Path}, args...) {
		// No quotes keep cmd.exe from expanding a variable or ending the line, and the program would take \" for an escape.
		if strings.ContainsAny(word, "%\r\n") || strings.Contains(word+`"`, `\"`) {
			cmd.Err = fmt.Errorf("%s is a batch file, and cmd.exe would change %q", cmd.Path, word)
			return cmd
		}
		words = append(words, `"`+strings.ReplaceAll(word, `"`, `""`)+`"`)
	}
	return Shell(strings.Join(words, " "))
}

// WhyNotStarted improves on the error of cmd.Start, which blames a script itself for what is wrong with its first line.
func WhyNotStarted(cmd *exec.Cmd, err error) error {
	if cmd.Err != nil {
		return err
	}
	path := cmd.Path
	if !filepath.IsAbs(path) {
		path = filepath.Join(cmd.Dir, path)
	}
	if problem := CheckScript(path); problem != nil {
		return problem
	}
	return err
}

// CheckScript says what keeps a file that exists from being run, if it can tell.
func CheckScript(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || runtime.GOOS == "windows" {
		return nil //nolint:nilerr // A missing file is the caller's to report.
	}
	head, _ := userpath.ReadHead(path, 256) // A compiled program can be run even if it cannot be read.
	line, _, _ := bytes.Cut(head, []byte("\n"))
	name := filepath.Base(path)
	rest, isScript := bytes.CutPrefix(line, []byte("#!"))
	switch words := bytes.Fields(rest); {
	case bytes.HasPrefix(line, []byte("\ufeff#!")):
		return fmt.Errorf("%s begins with a byte order mark: save it as UTF-8 without one", name)
	case isScript && bytes.HasSuffix(line, []byte("\r")):
		return fmt.Errorf("%s has CRLF line ends: save it with LF", name)
	case info.Mode()&0o111 == 0:
		return fmt.Errorf("%s is not executable: run chmod +x on it", name)
	case isScript && len(words) > 0 && filepath.IsAbs(string(words[0])):
		if _, err := os.Stat(string(words[0])); err != nil {
			return fmt.Errorf("%s names the interpreter %q, which is not installed", name, words[0])
		}
	}
	return nil
}
