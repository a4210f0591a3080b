package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

const (
	fromEnvironment = "environment"
	fromFile        = "file"
	fromDefault     = "default"
)

// file is a parsed config.env. The zero file stands for none.
type file struct {
	dotenv.File
	path     string
	mailOnly bool
	// usersOwn is the file that a mail-only one is used in place of.
	usersOwn *file
}

func readFile(path string) (file, error) {
	text, err := dotenv.ReadText(path)
	if err != nil {
		return file{}, err
	}
	return file{File: dotenv.Parse(text), path: path}, nil
}

func (f file) keys() []string { return slices.Sorted(maps.Keys(f.Values)) }

// ignores reports whether the key could start a program or turn a guard off, and the file is not trusted to do that.
func (f file) ignores(key string) bool {
	return f.mailOnly && key != keyRemote && (rowOf(key).startsProgram || rowOf(key).guards || hasPrefix(key, "RCLONE_", "WATCHER_", "SELF_DEV_"))
}

// value is what a key is set to, and where. A value from the environment counts as literal.
type value struct {
	dotenv.Value
	from string
	// path is that of its file.
	path string
}

// reader goes through the table once, for every role.
type reader struct {
	file    file
	workDir string

	mail     Settings
	watcher  Watcher
	selfDev  SelfDev
	remote   value // RCLONE_REMOTE, until COORD_DIR has been read
	ownFiles []string
	notices  []string

	roles role           // those of the key that is being read
	errs  map[role]error // each role's first
}

// read fails only if the whole file is unusable. Other errors are in the reader's errs.
func read(f file, workDir string) (*reader, error) {
	for _, each := range []*file{&f, f.usersOwn} {
		if each != nil && each.StrayLine != 0 {
			return nil, fault.New(fault.BadSettings, "%s line %d is not an assignment", each.path, each.StrayLine).
				Fix(`Write it as KEY="value", or start it with # to make it a comment. Fleetpost runs no shell commands from this file.`)
		}
	}
	r := &reader{file: f, workDir: workDir, errs: map[role]error{}}
	r.checkTypos(f, func(setting) bool { return true })
	if f.usersOwn != nil {
		r.checkTypos(*f.usersOwn, func(meant setting) bool { return meant.guards })
	}
	if ignored := slices.DeleteFunc(f.keys(), func(key string) bool { return !f.ignores(key) }); len(ignored) > 0 {
		r.notices = append(r.notices, ignoredNotice(f, "it is used for mail only", ignored))
	}
	for _, row := range r.table() {
		r.roles = row.roles
		v := r.get(row.key)
		if row.fallback != "" && strings.TrimSpace(v.Text) == "" {
			v.Text = row.fallback
		}
		row.read(v)
		if row.about != "" {
			r.mail.origins = append(r.mail.origins, Origin{row.key, v.from})
		}
	}
	r.ownFiles = append(r.ownFiles, configFiles(f.path)...)
	return r, nil
}

func ignoredNotice(f file, consequence string, keys []string) string {
	return fmt.Sprintf("%s was found in the working directory, so %s. Ignored: %s. Pass it as --config to use them.", f.path, consequence, strings.Join(keys, ", "))
}

func (r *reader) get(key string) value {
	row := rowOf(key)
	if text, set := remote.LookupEnv(key); set && (text != "" || !row.guards) {
		return value{dotenv.Value{Key: key, Text: text, Literal: true}, fromEnvironment, ""}
	}
	f := r.fileFor(row)
	inFile, set := f.Values[key]
	if !set || f.ignores(key) {
		return value{dotenv.Value{Key: key}, fromDefault, ""}
	}
	v := value{inFile, fromFile, f.path}
	if v.Problem != nil {
		r.fail(v, v.Problem.Cause, v.Problem.Fix)
	}
	return v
}

func (r *reader) fileFor(row setting) file {
	if row.guards && r.file.usersOwn != nil {
		return *r.file.usersOwn
	}
	return r.file
}

// fail records a problem with v. Neither cause nor fix may repeat the value, which could be a secret.
func (r *reader) fail(v value, cause, fix string) {
	where := v.Key
	switch {
	case v.from == fromFile:
		where = fmt.Sprintf("%s line %d: %s", v.path, v.Line, v.Key)
	case v.from == fromEnvironment:
		where += " in the environment"
	case r.file.path != "":
		where = r.file.path + ": " + v.Key
	}
	r.record(fault.New(fault.BadSettings, "%s %s", where, cause).Fix("%s", fix))
}

// record keeps err, which may be nil, for each current role that has no error yet.
func (r *reader) record(err error) {
	for _, role := range []role{mail, watcher, selfDev} {
		if r.roles&role != 0 && r.errs[role] == nil {
			r.errs[role] = err
		}
	}
}

// maxTypoLength bounds the work. No setting is close to a longer name.
const maxTypoLength = 40

// checkTypos reports the keys that look meant for a setting. It passes over others, since the file may define its own variables.
func (r *reader) checkTypos(f file, matters func(setting) bool) {
	var known []string
	for _, row := range rows {
		known = append(known, row.key)
	}
	for _, key := range f.keys() {
		if len(key) > maxTypoLength || rowOf(key).key != "" {
			continue
		}
		name := strings.ToUpper(key)
		meant := machinename.Nearest(name, known)
		_, alsoSet := f.Values[meant]
		near := !alsoSet && levenshtein.ComputeDistance(name, meant) <= min(2, len(meant)/5)
		if (near || hasPrefix(name, "WATCHER_", "SELF_DEV_")) && matters(rowOf(meant)) {
			r.reportTypo(f, value{f.Values[key], fromFile, f.path}, rowOf(meant))
		}
	}
}

func (r *reader) reportTypo(f file, typo value, meant setting) {
	notice := fmt.Sprintf("%s line %d: %s is not a setting. The nearest is %s.", f.path, typo.Line, typo.Key, meant.key)
	if strings.EqualFold(typo.Key, meant.key) {
		notice = fmt.Sprintf("%s line %d is ignored: write %s in capitals.", f.path, typo.Line, meant.key)
	}
	r.notices = append(r.notices, notice)
	r.roles = meant.roles
	if meant.restricts && !f.ignores(meant.key) && r.get(meant.key).from == fromDefault {
		r.fail(typo, "is not a setting", "Write "+meant.key+", or remove the line.")
	}
}
