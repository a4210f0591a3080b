package timer

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

var (
	comment   = regexp.MustCompile(`(?m)^\s*#.*`)
	reference = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)
)

// Environment is what a timer keeps of this process's: where programs and files are, and never a secret.
func Environment(s *settings.Settings) []Variable {
	var env []Variable
	if path := searchPath(); path != "" {
		env = append(env, Variable{"PATH", path})
	}
	// rclone looks for its own settings by all three.
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "RCLONE_CONFIG"} {
		if !inherited(s, name) {
			continue
		}
		if path, err := filepath.Abs(os.Getenv(name)); err == nil {
			env = append(env, Variable{name, path})
		}
	}
	return env
}

// searchPath is PATH without repeats, and without relative entries, which would mean another folder.
func searchPath() string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, string(filepath.ListSeparator))
}

// inherited tells the user's variables from those that the file has put into the environment for rclone.
func inherited(s *settings.Settings, name string) bool {
	_, fromFile := s.RcloneEnv[name]
	return os.Getenv(name) != "" && !fromFile
}

// Missing names the variables that the settings depend on now, and that a timer will not have.
func Missing(s *settings.Settings) ([]string, error) {
	text, err := os.ReadFile(s.Path)
	if err != nil {
		return nil, err
	}
	missing := map[string]bool{}
	for _, origin := range s.Origins() {
		if origin.From == "environment" {
			missing[origin.Key] = true
		}
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); settings.IsKey(name) && inherited(s, name) {
			missing[name] = true
		}
	}
	for _, match := range reference.FindAllStringSubmatch(comment.ReplaceAllString(plaintext.Decode(text), ""), -1) {
		if inherited(s, match[1]) {
			missing[match[1]] = true
		}
	}
	for _, kept := range Environment(s) {
		delete(missing, kept.Name)
	}
	return slices.Sorted(maps.Keys(missing)), nil
}
