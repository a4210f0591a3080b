package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// maxOriginSteps bounds the manifests that are read in search of a release's origin.
const maxOriginSteps = 50

// statusNotes is what status needs from the repository, since it runs no program itself.
type statusNotes struct {
	// Head is the commit from which Repository and Secrets were read.
	Head       string `json:"head,omitempty"`
	Repository string `json:"repository,omitempty"`
	// Secrets names those that each of this machine's services needs.
	Secrets map[string][]string `json:"secrets,omitempty"`
	// Origins is by the numbers of the kept releases.
	Origins map[int]origin `json:"origins,omitempty"`
}

// origin is the commit that last changed a release's source. Machines compare that, and no digest
// of the source, since a published digest would let anyone test a guess at a value of env.
type origin struct {
	Commit string `json:"commit"`
	// From is where the search began.
	From string `json:"from"`
}

// noteForStatus follows [turn.survey]. It runs git only after the head or a release has changed.
func (t *turn) noteForStatus(ctx context.Context) error {
	h := history{t, map[string]*manifest.Manifest{}}
	return errors.Join(h.noteHead(ctx), h.noteOrigins(ctx))
}

// history reads each commit's manifest once.
type history struct {
	*turn
	manifests map[string]*manifest.Manifest
}

// manifestAt gives an empty one if the commit has none that can be used.
func (h history) manifestAt(ctx context.Context, commit string) (*manifest.Manifest, error) {
	if h.manifests[commit] == nil {
		m, err := manifest.AtCommit(ctx, h.repo.Repo, commit, h.config.Manifest)
		switch {
		case fault.Is(err, fault.Failed):
			return nil, err
		case err != nil:
			m = &manifest.Manifest{}
		}
		h.manifests[commit] = m
	}
	return h.manifests[commit], nil
}

func (h history) noteHead(ctx context.Context) error {
	notes := &h.ForStatus
	if h.Head == notes.Head {
		return nil
	}
	notes.Head, notes.Secrets = "", nil
	if h.Head == "" {
		return nil
	}
	root, err := h.repo.Output(ctx, "rev-list", "--first-parent", "--max-parents=0", h.Head)
	if err != nil {
		return err
	}
	m, err := h.manifestAt(ctx, h.Head)
	if err != nil {
		return err
	}
	notes.Head, notes.Repository, notes.Secrets = h.Head, strings.TrimSpace(root), map[string][]string{}
	for _, service := range m.For(h.config.Machine) {
		if len(service.Secrets) > 0 {
			notes.Secrets[service.Name] = service.Secrets
		}
	}
	return nil
}

// noteOrigins also covers the releases that a keeper may go back to by itself.
func (h history) noteOrigins(ctx context.Context) error {
	records, err := h.watcher.records()
	if err != nil {
		return err
	}
	origins := map[int]origin{}
	for _, service := range records {
		for _, r := range service.Releases {
			if r.Pruned || r.State == record.Candidate {
				continue
			}
			// The repository may have lost the commit. Machines then compare the release's own.
			if found, err := h.originOf(ctx, &r, r.Number == service.Live); err == nil {
				origins[r.Number] = found
			}
		}
	}
	h.ForStatus.Origins = origins
	return nil
}

// originOf searches from the head if that has the live source, so that machines agree after a revert or a rewrite too.
func (h history) originOf(ctx context.Context, r *record.Release, live bool) (origin, error) {
	known := h.ForStatus.Origins[r.Number]
	from := cmp.Or(known.From, r.Commit)
	if live && h.Head != "" && h.config.hasBranch() && h.BadManifest == "" && h.Sources[r.Spec.Service] == sourceOf(r) {
		from = h.Head
	}
	if from == known.From {
		return known, nil
	}
	commit, err := h.lastChange(ctx, from, r.Spec.Service)
	return origin{commit, from}, err
}

// lastChange goes back along first parents for as long as the service's files and entry stay the same.
func (h history) lastChange(ctx context.Context, from, name string) (string, error) {
	service, err := h.entryAt(ctx, from, name)
	if service == nil {
		return "", err
	}
	var paths, filesChanged []string
	if service.Path != "" {
		paths, err = h.repo.Paths(ctx, from, service.Path, service.AllInputs())
		if err != nil {
			return "", err
		}
		filesChanged, err = h.changes(ctx, from, 1, paths)
		if err != nil {
			return "", err
		}
	}
	commits, err := h.changes(ctx, from, maxOriginSteps, append(paths, h.config.Manifest))
	if err != nil {
		return "", err
	}
	last := from
	for _, commit := range commits {
		then, err := h.entryAt(ctx, commit, name)
		if then == nil || digest(settingsOf(*then)) != digest(settingsOf(*service)) {
			return last, err
		}
		last = commit
		if slices.Contains(filesChanged, commit) {
			break
		}
	}
	return last, nil
}

// entryAt gives a service as it is for every machine, or nil.
func (h history) entryAt(ctx context.Context, commit, name string) (*manifest.Service, error) {
	m, err := h.manifestAt(ctx, commit)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(m.Services, func(s manifest.Service) bool { return s.Name == name }); i >= 0 {
		return &m.Services[i], nil
	}
	return nil, nil
}

// changes gives the newest commits that changed any of the paths.
func (h history) changes(ctx context.Context, from string, limit int, paths []string) ([]string, error) {
	args := []string{"rev-list", "--first-parent", fmt.Sprint("--max-count=", limit), from, "--"}
	for _, path := range paths {
		args = append(args, ":(literal)"+path)
	}
	listed, err := h.repo.Output(ctx, args...)
	return strings.Fields(listed), err
}
