package settings

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	fileName = "config.env"
	// shellVariable names the settings of shell Fleetpost. Other programs use it too.
	shellVariable = "CONFIG"
)

// Source is what the command line says about where the settings are.
type Source struct {
	Dir    string // the working directory; "" for the process's
	Config string // --config
}

// TokenFile lies beside the settings, and holds the bearer token of fleetpost-mcp's HTTP transport.
const TokenFile = "mcp-token"

func defaultPath() (string, error) { return inHome(".fleetpost", fileName) }

// configFiles lists the settings file in use, if any, and the default one, each with its token file.
func configFiles(inUse string) (paths []string) {
	usual, _ := defaultPath()
	for _, config := range []string{inUse, usual} {
		if config != "" {
			paths = append(paths, config, filepath.Join(filepath.Dir(config), TokenFile))
		}
	}
	return paths
}

// Target is the absolute path that `fleet init` writes: --config, FLEETPOST_CONFIG,
// CONFIG or ~/.fleetpost/config.env.
func Target(src Source) (string, error) {
	named := src.named()
	if named == "" {
		return defaultPath()
	}
	// An MCP client starts its servers with no shell to expand a "~".
	if rest, ok := dotenv.CutTilde(named); ok {
		return inHome(rest)
	}
	dir, err := src.workDir()
	if err != nil {
		return "", err
	}
	return absolute(dir, named), nil
}

func (src Source) named() string {
	if named := cmp.Or(src.Config, os.Getenv("FLEETPOST_CONFIG")); named != "" {
		return named
	}
	// A relative path could lead into any checkout, so it gets no more trust than ./config.env.
	if path := os.Getenv(shellVariable); filepath.IsAbs(path) {
		if _, ok := fleetpostFile(path); ok {
			return path
		}
	}
	return ""
}

func (src Source) workDir() (string, error) {
	dir, err := filepath.Abs(src.Dir)
	if err != nil {
		return "", fault.New(fault.BadSettings, "cannot find the working directory: %w", err).
			Fix("Change to a folder that exists, or pass -C.")
	}
	return dir, nil
}

// find gives the file to use, or the zero file if the environment is enough.
func (src Source) find(workDir string) (file, error) {
	target, targetErr := Target(src)
	if src.named() == "" {
		if f, ok := checkoutFile(workDir, target); ok {
			return f.beside(target)
		}
	}
	if targetErr == nil {
		if f, err := readFile(target); !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
	}
	_, hasRemote := os.LookupEnv(keyRemote)
	switch {
	case src.named() == "" && hasRemote && os.Getenv(keyMachine) != "":
		return file{}, nil
	case targetErr != nil:
		return file{}, targetErr
	case src.named() != "":
		return file{}, fault.New(fault.NoSettings, "there is no settings file at %s", target).
			Fix("Correct --config or FLEETPOST_CONFIG, or run `fleet init` to create the file there.")
	case os.Getenv(shellVariable) != "":
		return file{}, fault.New(fault.NoSettings, "this machine has no Fleetpost settings yet: %s does not exist, and %s names no file that sets %s and %s", target, shellVariable, keyRemote, keyMachine).
			Fix("Correct %s if it is meant for Fleetpost, or run `fleet init`.", shellVariable)
	}
	return file{}, fault.New(fault.NoSettings, "this machine has no Fleetpost settings yet: %s does not exist", target).
		Fix("Run `fleet init`, or name an existing config.env with --config or FLEETPOST_CONFIG.")
}

// checkoutFile reads the file that a relative CONFIG names, or else ./config.env, unless it is the user's own.
func checkoutFile(workDir, usersOwn string) (file, bool) {
	path := absolute(workDir, os.Getenv(shellVariable))
	f, ok := fleetpostFile(path)
	if !ok {
		path = filepath.Join(workDir, fileName)
		f, ok = fleetpostFile(path)
	}
	if sameFile(path, usersOwn) {
		return file{}, false
	}
	f.mailOnly = true
	return f, ok
}

// beside gives a checkout's file the user's own, if there is one, whose guards still count.
func (f file) beside(usersOwn string) (file, error) {
	own, err := readFile(usersOwn)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	f.usersOwn = &own
	return f, err
}

// fleetpostFile reads a file that may be another program's, so it reports no errors.
func fleetpostFile(path string) (file, bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return file{}, false
	}
	f, _ := readFile(path) // One that cannot be read has no keys.
	_, hasMachine := f.Values[keyMachine]
	_, hasRemote := f.Values[keyRemote]
	return f, hasMachine && hasRemote
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
