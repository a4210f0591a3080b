package settings

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/fleetpost/fleetpost/internal/dotenv"
)

var (
	windowsRoot     = regexp.MustCompile(`^(?:[A-Za-z]:[\\/]|(?:\\|~|%\w+%)\\)`)
	percentVariable = regexp.MustCompile(`%[A-Za-z_][\w()]*%`)
	leadingPercent  = regexp.MustCompile(`^` + percentVariable.String())
)

// path reads the name of a local file or folder. It returns an absolute path, or "".
func (r *reader) path(v value) string {
	v = r.line(v)
	if v.Text == "" {
		return ""
	}
	return absolute(r.baseOf(v), r.expandPath(v))
}

// privatePath is [reader.path] for one of the [Settings.OwnFiles].
func (r *reader) privatePath(v value) string {
	path := r.path(v)
	r.ownFiles = append(r.ownFiles, path)
	return path
}

// pathList reads paths that are separated as in PATH.
func (r *reader) pathList(v value) (paths []string) {
	for _, path := range filepath.SplitList(r.line(v).Text) {
		v.Text = strings.TrimSpace(path)
		if v.Text != "" {
			paths = append(paths, r.path(v))
		}
	}
	return paths
}

// expandPath expands "~" and %NAME%. At the start they do so even in single
// quotes, since nobody means a folder of that name.
func (r *reader) expandPath(v value) string {
	if runtime.GOOS != "windows" && (windowsRoot.MatchString(v.Text) || !v.Literal && strings.Contains(v.Text, `\`)) {
		r.fail(v, "is a Windows path, and this system is not Windows", "Give a path on this machine, with forward slashes.")
	}
	variables := percentVariable
	if v.Literal {
		variables = leadingPercent
	}
	path := variables.ReplaceAllStringFunc(v.Text, func(token string) string {
		found, set := r.file.Lookup(strings.Trim(token, "%"))
		if !set || found.Problem != nil {
			r.fail(v, "uses a %NAME% variable that is not set", "Set it in the environment, or write its value out. "+dotenv.LiteralFix)
		}
		return found.Text
	})
	if rest, ok := dotenv.CutTilde(path); ok {
		home, err := inHome()
		r.record(err)
		return home + rest
	}
	if strings.HasPrefix(path, "~") {
		r.fail(v, "starts with a ~ that no slash follows", "Write ~/ for your home folder, and the full path for another user's.")
	}
	return path
}

// baseOf gives the folder that a relative path in v starts from.
func (r *reader) baseOf(v value) string {
	if v.from == fromFile {
		return filepath.Dir(r.file.path)
	}
	return r.workDir
}

func absolute(base, path string) string {
	switch {
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	case path != "" && os.IsPathSeparator(path[0]): // On Windows, the root of base's drive.
		return filepath.Join(filepath.VolumeName(base), path)
	}
	return filepath.Join(base, path)
}
