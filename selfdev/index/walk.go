package index

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// walk lists the regular files that git would not ignore. It needs no git: a workspace has no .git.
func walk(ctx context.Context, root *os.Root) (files []file, err error) {
	settled := time.Now().Add(-clockTick)
	var visit func(dir string, rules []rule)
	visit = func(dir string, rules []rule) {
		entries, _ := fs.ReadDir(root.FS(), dir) // Like git, go on past a folder that cannot be read.
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".gitignore" }) {
			rules = slices.Concat(rules, readRules(root, dir, ".gitignore"))
		}
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if ctx.Err() != nil || strings.EqualFold(entry.Name(), ".git") || ignored(rules, name, entry.IsDir()) {
				continue
			}
			if entry.IsDir() {
				visit(name, rules)
			} else if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				f := file{Path: name, Size: info.Size()}
				if info.ModTime().Before(settled) {
					f.Modified = info.ModTime().UnixNano()
				}
				files = append(files, f)
			}
		}
	}
	visit(".", readRules(root, ".", ".git/info/exclude"))
	return files, context.Cause(ctx)
}

// rule is one line of a .gitignore.
type rule struct {
	// under is the folder of an anchored pattern. Any other is matched against a name alone.
	under, pattern             string
	anchored, negated, dirOnly bool
}

func readRules(root *os.Root, dir, name string) (rules []rule) {
	data, _ := read(root, path.Join(dir, name)) // Git too takes one that it cannot read as empty.
	braces := strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)
	for line := range strings.SplitSeq(plaintext.Decode(data), "\n") {
		pattern := strings.TrimRight(line, " ")
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		if strings.HasSuffix(pattern, `\`) && pattern != line {
			pattern += " "
		}
		r := rule{under: strings.TrimPrefix(dir+"/", "./")}
		pattern, r.negated = strings.CutPrefix(pattern, "!")
		pattern, r.dirOnly = strings.CutSuffix(pattern, "/")
		r.anchored = strings.Contains(pattern, "/")
		if strings.HasSuffix(pattern, "/**") {
			pattern += "/*" // To git that is what the folder holds, and not the folder.
		}
		r.pattern = braces.Replace(strings.TrimPrefix(pattern, "/"))
		if doublestar.ValidatePattern(r.pattern) {
			rules = append(rules, r)
		}
	}
	return rules
}

func ignored(rules []rule, name string, isDir bool) bool {
	for _, r := range slices.Backward(rules) {
		subject := path.Base(name)
		if r.anchored {
			subject = name[len(r.under):]
		}
		if (isDir || !r.dirOnly) && doublestar.MatchUnvalidated(r.pattern, subject) {
			return !r.negated
		}
	}
	return false
}
