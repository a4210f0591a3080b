package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Tree identifies what a checkout of a commit has in a folder, or is "" if there is no such folder. It is the id of
// git's tree, followed by digests of what files outside it decide, if anything: its conversions, its inputs, and what links lead to.
func (r Repo) Tree(ctx context.Context, commit, folder string, inputs []string) (string, error) {
	id, kind, err := r.entry(ctx, commit, folder)
	if kind != "tree" {
		return "", err
	}
	known, err := r.survey(ctx, commit)
	if digest := known.Conversions[folder]; digest != "" {
		id += "+" + digest
	}
	outside := known.outside(folder, inputs)
	if len(outside) == 0 {
		return id, err
	}
	args := []string{"ls-tree", "-z", commit, "--"}
	sum := sha256.New()
	for _, target := range outside {
		args = append(args, ":(literal)"+target)
		fmt.Fprintln(sum, known.Conversions[target])
	}
	err = r.Stream(ctx, nil, sum, args...)
	return fmt.Sprintf("%s+%.12x", id, sum.Sum(nil)), err
}

// Paths gives a folder, and after it the paths outside it that are its inputs, or that links lead to from either.
func (r Repo) Paths(ctx context.Context, commit, folder string, inputs []string) ([]string, error) {
	known, err := r.survey(ctx, commit)
	return append([]string{folder}, known.outside(folder, inputs)...), err
}

// StoredTree gives the id of git's tree in a result of [Repo.Tree].
func StoredTree(tree string) string {
	id, _, _ := strings.Cut(tree, "+")
	return id
}

const surveyFormat statefile.Format[survey] = 1

// survey is what a commit has besides plain files. The last one is stored, since every cycle asks for it again.
type survey struct {
	Commit string `json:"commit"`
	// Conversions has a digest for each folder under which there is a submodule, an LFS file or converted text.
	Conversions map[string]string `json:"conversions"`
	// Routes has the paths that each link needs.
	Routes map[string][]string `json:"routes"`
}

func (s survey) outside(folder string, inputs []string) []string {
	within := func(name, dir string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
	reached, links := []string{folder}, slices.Sorted(maps.Keys(s.Routes))
	reach := func(paths []string) {
		for _, name := range paths {
			if !slices.ContainsFunc(reached, func(dir string) bool { return within(name, dir) }) {
				reached = append(reached, name)
			}
		}
	}
	reach(inputs)
	for i := 0; i < len(reached); i++ {
		for _, link := range links {
			if within(link, reached[i]) {
				reach(s.Routes[link])
			}
		}
	}
	return reached[1:]
}

func (r Repo) survey(ctx context.Context, commit string) (survey, error) {
	cache := filepath.Join(r.Dir, "survey.json")
	if last, _, err := surveyFormat.Load(cache); err == nil && last.Commit == commit {
		return last, nil
	}
	links, err := r.Links(ctx, commit)
	if err != nil {
		return survey{}, err
	}
	conversions, err := r.Conversions(ctx, commit)
	if err != nil {
		return survey{}, err
	}
	sums := map[string]hash.Hash{}
	for _, c := range conversions {
		for folder := c.Path; folder != "."; {
			folder = path.Dir(folder)
			if sums[folder] == nil {
				sums[folder] = sha256.New()
			}
			fmt.Fprintf(sums[folder], "%q %t %t %q\n", strings.TrimPrefix(c.Path, folder+"/"), c.Submodule, c.LFS, c.Text)
		}
	}
	result := survey{commit, map[string]string{}, routes(links, conversions)}
	for folder, sum := range sums {
		result.Conversions[folder] = fmt.Sprintf("%.12x", sum.Sum(nil))
	}
	_ = surveyFormat.Save(cache, result) // It only saves time.
	return result, nil
}

// routes gives the whole submodule for a link that leads into one.
func routes(links git.Links, conversions []git.Conversion) map[string][]string {
	submodules := slices.DeleteFunc(slices.Clone(conversions), func(c git.Conversion) bool { return !c.Submodule })
	all := map[string][]string{}
	for link := range links {
		for _, stop := range links.Route(link)[1:] {
			if i := slices.IndexFunc(submodules, func(c git.Conversion) bool { return strings.HasPrefix(stop, c.Path+"/") }); i >= 0 {
				stop = submodules[i].Path
			}
			all[link] = append(all[link], stop)
		}
	}
	return all
}
