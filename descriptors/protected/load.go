package protected

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const maxGoModBytes = 1 << 20

var ownModuleLine = lazyregexp.New(`(?m)^\s*module[\s("]+` + regexp.QuoteMeta(ownModule) + `(/v\d+)?["\s]*(//.*)?$`)

// Load gives what is protected in work that starts from the commit base. The manifest is at manifestPath
// from the root, or in its usual place if that is empty. With no manifest the core alone is protected,
// and with one that cannot be parsed, everything. Scripts are the files that the owner's commands run.
func Load(ctx context.Context, repo git.Repo, base, manifestPath string, scripts ...string) (*Set, error) {
	manifestPath, err := Canonical(cmp.Or(manifestPath, manifest.FileName))
	if err != nil {
		return nil, err
	}
	base, err = repo.Resolve(ctx, base)
	if err != nil {
		return nil, err
	}
	m, err := manifest.AtCommit(ctx, repo, base, manifestPath)
	switch {
	case fault.Is(err, fault.BadInput), fault.Is(err, fault.TooLarge), fault.Is(err, fault.NewerFormat):
		return everything(err), nil
	case err != nil && !fault.Is(err, fault.NotFound):
		return nil, err
	}
	s := New(m)
	s.Add(manifestPath, manifestReason)
	for _, script := range scripts {
		s.Add(script, "a script that the test or set-up command runs")
	}
	goMod, err := repo.ReadFile(ctx, base, "go.mod", maxGoModBytes)
	if err != nil && !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.BadInput) {
		return nil, err
	}
	if ownModuleLine.MatchString(plaintext.Decode(goMod)) {
		s.addCore(ownCore)
	}
	if err := s.findReferences(ctx, repo, base); err != nil {
		return nil, err
	}
	if err := s.followLinks(ctx, repo, base); err != nil {
		return nil, err
	}
	return s, nil
}

func everything(cause error) *Set {
	why := cause.Error()
	if problems := manifest.Problems(cause); len(problems) > 0 {
		why = problems[0].String()
	}
	s := &Set{manifestProblem: why}
	s.add(Rule{BrokenManifest, "**", "in a repository whose manifest a person must first repair: " + why})
	return s
}

// followLinks protects what protected links lead to, or a Makefile that is a link could be changed under its other name.
func (s *Set) followLinks(ctx context.Context, repo git.Repo, base string) error {
	links, err := repo.Links(ctx, base)
	if err != nil {
		return err
	}
	// A folder that becomes protected may hold further links, so go round until nothing is added.
	waiting := slices.Sorted(maps.Keys(links))
	for before := 0; before < len(s.rules); {
		before = len(s.rules)
		for i, link := range slices.Backward(waiting) {
			rule, protected := s.Match(link)
			if !protected || rule.Source == BadPath {
				continue
			}
			waiting = slices.Delete(waiting, i, i+1)
			for _, stop := range links.Route(link)[1:] {
				s.add(Rule{rule.Source, literal(stop), "where the protected link " + plaintext.Line(link) + " leads"})
			}
		}
	}
	return nil
}
