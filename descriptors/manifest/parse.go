package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// AtCommit reads the manifest at path in a commit. With none it fails with [fault.NotFound].
func AtCommit(ctx context.Context, repo git.Repo, commit, path string) (*Manifest, error) {
	data, err := repo.ReadFile(ctx, commit, path, MaxBytes)
	switch {
	case fault.Is(err, fault.NotFound):
		return nil, fault.From(err).Fix("Commit a %s that describes the services.", path)
	case fault.Is(err, fault.TooLarge):
		return nil, tooLarge()
	case err != nil:
		return nil, err
	}
	return Parse(data)
}

// ReadFile reads a manifest from disk. With none it fails with [fault.NotFound].
func ReadFile(path string) (*Manifest, error) {
	data, err := userpath.ReadHead(path, MaxBytes+1)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fault.New(fault.NotFound, "there is no %s", path).Fix("Write one that describes the services, at the repository's root.")
	}
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Parse reads a manifest. Its error lists every problem, as does [Problems].
func Parse(data []byte) (*Manifest, error) {
	if len(data) > MaxBytes {
		return nil, tooLarge()
	}
	text := plaintext.DecodeLines(data)
	root, problem := document(text)
	if problem != nil {
		return nil, refuse(text, problems{*problem})
	}
	r := &reader{}
	m := r.manifest(root)
	switch {
	case r.newer != nil:
		return nil, problems{*r.newer}.fault(fault.NewerFormat)
	case r.visited > maxValues:
		return nil, problems{{0, "its aliases expand too far", "Repeat less through anchors."}}.fault(fault.TooLarge)
	case len(r.problems) > 0:
		slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		return nil, refuse(text, r.problems)
	}
	return m, nil
}

func tooLarge() error {
	return problems{{0, fmt.Sprintf("it is larger than %d KiB", MaxBytes>>10), "Keep long values in files of the service."}}.fault(fault.TooLarge)
}

func (r *reader) manifest(root *yaml.Node) *Manifest {
	top := r.fields(root, "the manifest", "version", "protected_paths", "services")
	if node := top["version"]; node == nil {
		r.report(root, "Begin the file with `version: 1`.", "version is missing")
	} else if version, _ := strconv.Atoi(node.Value); version > formatVersion {
		r.newer = &Problem{node.Line, fmt.Sprintf("version %d is newer than this program reads", version), "Upgrade Fleetpost on this machine."}
		return nil
	} else if version != formatVersion {
		r.report(node, "Write `version: 1`.", "version %s is not known", quote(node.Value))
	}
	m := &Manifest{ProtectedPaths: r.set(top["protected_paths"], "protected_paths", r.pattern)}
	var drafts []draft
	for _, e := range r.entries(top["services"], "services") {
		if len(drafts) == maxServices {
			r.report(e.key, "Split them between repositories.", "there are more than %d services", maxServices)
			return nil
		}
		drafts = append(drafts, r.service(e))
	}
	r.checkListeners(drafts)
	m.Services = r.order(drafts)
	return m
}

// Problem is one thing that is wrong with a manifest.
type Problem struct {
	Line    int    `json:"line"` // 0 if it is about the whole file
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (p Problem) String() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s. %s", p.Message, p.Fix)
	}
	return fmt.Sprintf("line %d: %s. %s", p.Line, p.Message, p.Fix)
}

// Problems gives everything that an error of this package found wrong, in the order of the file.
// It is empty for any other error.
func Problems(err error) []Problem {
	found, _ := errors.AsType[problems](err)
	return found
}

type problems []Problem

func (ps problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = "  " + p.String()
	}
	return strings.Join(lines, "\n")
}

func (ps problems) fault(code fault.Code) error {
	return fault.New(code, "the manifest cannot be used:\n%w", ps).Fix("Correct it, and check it with `fleet validate`.")
}
