package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

// Validation is what was found. With any problem it comes together with an error that lists them all.
type Validation struct {
	// Commit is empty for a working copy.
	Commit   string             `json:"commit,omitempty"`
	Services []string           `json:"services"`
	Problems []manifest.Problem `json:"problems"`
}

// Validate checks that a commit could be deployed here: its manifest, the files that this names, its signature,
// its submodules and LFS content, and this machine's secrets. It builds nothing.
func (w *Watcher) Validate(ctx context.Context, s Source) (Validation, error) {
	if err := s.check(); err != nil {
		return Validation{}, err
	}
	return inTurn(ctx, w, func(t *turn) (Validation, error) {
		commit, err := t.resolve(ctx, s)
		if err != nil {
			return Validation{}, err
		}
		desired, err := t.desiredAt(ctx, commit)
		v := Validation{Commit: commit, Services: []string{}, Problems: manifest.Problems(err)}
		if err != nil {
			return v, err
		}
		v.add(0, t.checkSigner(ctx, commit))
		for _, w := range desired {
			_, missing := t.secretsOf(w.Name, w.Secrets)
			v.Services = append(v.Services, w.Name)
			v.add(w.Line, t.checkFiles(ctx, commit, w))
			v.add(w.Line, t.checkFetchable(ctx, commit, w))
			v.add(w.Line, missing)
		}
		if ctx.Err() != nil {
			return v, context.Cause(ctx)
		}
		return v, v.verdict()
	})
}

// ValidateDir checks the manifest of a working copy whose root is dir, for every machine. It needs no watcher,
// and works on Windows. manifestPath is from the root, or empty for the usual one.
func ValidateDir(dir, manifestPath string) (Validation, error) {
	m, err := manifest.ReadFile(filepath.Join(dir, cmp.Or(manifestPath, manifest.FileName)))
	v := Validation{Services: []string{}, Problems: manifest.Problems(err)}
	if err != nil {
		return v, err
	}
	is := func(name string, folder bool) bool {
		info, err := os.Lstat(filepath.Join(dir, filepath.FromSlash(name)))
		return name == "." || err == nil && info.IsDir() == folder
	}
	for _, s := range m.Services {
		v.Services = append(v.Services, s.Name)
		v.add(s.Line, missingFiles(s, is(s.Path, true), is(dockerfile(s), false)))
		v.add(s.Line, checkInputs(s, func(name string) (source.Kind, error) {
			return kindOnDisk(filepath.Join(dir, filepath.FromSlash(name))), nil
		}))
	}
	return v, v.verdict()
}

func (v *Validation) add(line int, err error) {
	if err != nil {
		described := fault.From(err)
		v.Problems = append(v.Problems, manifest.Problem{Line: line, Message: described.Message, Fix: described.Hint})
	}
}

func (v *Validation) verdict() error {
	if len(v.Problems) == 0 {
		v.Problems = []manifest.Problem{}
		return nil
	}
	var list strings.Builder
	for _, problem := range v.Problems {
		fmt.Fprintf(&list, "\n  %s", problem)
	}
	return fault.New(fault.BadInput, "it cannot be deployed:%s", list.String()).Fix("Correct that, and run `fleet validate` again.")
}

func dockerfile(s manifest.Service) string {
	if s.Container == nil || s.Container.Dockerfile == "" {
		return ""
	}
	return path.Join(s.Path, s.Container.Dockerfile)
}

func (t *turn) checkFiles(ctx context.Context, commit string, w desiredService) error {
	if err := checkInputs(w.Service, func(name string) (source.Kind, error) { return t.repo.KindAt(ctx, commit, name) }); err != nil {
		return err
	}
	file := dockerfile(w.Service)
	if file == "" {
		return missingFiles(w.Service, w.tree != "", false)
	}
	hasDockerfile, err := t.repo.HasFile(ctx, commit, file)
	if err != nil {
		return err
	}
	return missingFiles(w.Service, w.tree != "", hasDockerfile)
}

// checkFetchable tries the checkout of a service that may need more than the repository holds.
func (t *turn) checkFetchable(ctx context.Context, commit string, w desiredService) error {
	if w.tree == source.StoredTree(w.tree) {
		return nil
	}
	dir, err := t.checkOut(ctx, commit, w.Name, w.settings)
	return errors.Join(err, scratch.Remove(dir))
}

func missingFiles(s manifest.Service, hasFolder, hasDockerfile bool) error {
	switch {
	case s.Path != "" && !hasFolder:
		return fault.New(fault.BadInput, "the path of %s, %s, is not a folder of the repository", s.Name, s.Path).
			Fix("Commit the folder itself, not a link or a submodule, or correct the path.")
	case dockerfile(s) != "" && !hasDockerfile:
		return fault.New(fault.BadInput, "%s has no %s", s.Name, dockerfile(s)).Fix("Commit it, or name another with `dockerfile:`.")
	}
	return nil
}

// checkInputs refuses an input that is missing, or that a link could lead out of the repository.
func checkInputs(s manifest.Service, kindAt func(path string) (source.Kind, error)) error {
	for _, input := range s.Inputs {
		at := ""
		for name := range strings.SplitSeq(input, "/") {
			at = path.Join(at, name)
			switch kind, err := kindAt(at); {
			case err != nil:
				return err
			case at == ".":
			case kind == source.Missing:
				return fault.New(fault.BadInput, "the input %s of %s is not in the repository", input, s.Name).
					Fix("Commit it, or correct `inputs`. It lists folders and files from the repository's root, and no patterns.")
			case kind == source.Link:
				return fault.New(fault.BadInput, "the input %s of %s leads through the symbolic link %s", input, s.Name, at).
					Fix("In `inputs`, name the folder or file itself, which must be in the repository.")
			case kind == source.Submodule && at != input:
				return fault.New(fault.BadInput, "the input %s of %s lies in the submodule %s", input, s.Name, at).Fix("In `inputs`, name the whole submodule.")
			}
		}
	}
	return nil
}

func kindOnDisk(name string) source.Kind {
	switch info, err := os.Lstat(name); {
	case err != nil:
		return source.Missing
	case info.Mode()&os.ModeSymlink != 0:
		return source.Link
	case !info.IsDir():
		return source.File
	}
	if _, err := os.Lstat(filepath.Join(name, ".git")); err == nil {
		return source.Submodule
	}
	return source.Folder
}
