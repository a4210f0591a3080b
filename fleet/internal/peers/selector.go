package peers

import (
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
)

// Selector is machines as people name them: a list of names, "tag:gpu", "web-*" and "all".
type Selector []string

// ParseSelector takes values that may each be a list with commas.
func ParseSelector(values ...string) Selector { return SplitList(values...) }

// SplitList gives the words of lists with commas, each once.
func SplitList(values ...string) (words []string) {
	for word := range strings.SplitSeq(strings.Join(values, ","), ",") {
		word = strings.TrimSpace(word)
		if word != "" && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}

func isName(term string) bool {
	return term != machinename.All && !strings.HasPrefix(term, tagPrefix) && !strings.ContainsAny(term, "*?[")
}

// IsOneName reports whether a selector is one machine's plain name.
func IsOneName(selector string) bool { return isName(selector) && !strings.Contains(selector, ",") }

func (s Selector) onlyNames() bool {
	return !slices.ContainsFunc(s, func(term string) bool { return !isName(term) })
}

// Select resolves a selector from local files. This machine is among the results if it matches.
func (known View) Select(s Selector) ([]string, error) {
	return known.resolve(s, append(known.all(), known.Self.Name), func(name string) error {
		if name == known.Self.Name {
			return nil
		}
		return known.CheckOther(name)
	})
}

// all is the other machines that "all" means.
func (known View) all() []string {
	return slices.DeleteFunc(slices.Clone(known.Others), known.IsOutsider)
}

// resolve matches tags and patterns among all, and leaves plain names to check. Only a list of plain names keeps its order.
func (known View) resolve(s Selector, all []string, check func(name string) error) (names []string, err error) {
	for _, term := range s {
		matches := []string{term}
		if isName(term) {
			err = check(term)
		} else {
			matches, err = known.match(term, all)
		}
		if err != nil {
			return nil, err
		}
		names = append(names, matches...)
	}
	if !s.onlyNames() {
		names = sortedSet(names)
	}
	return names, nil
}

// match fails if a tag or a pattern matches nothing, since that is most likely a typo.
func (known View) match(term string, all []string) ([]string, error) {
	if term == machinename.All {
		return all, nil
	}
	tag, isTag, err := CutTag(term)
	if err != nil {
		return nil, err
	}
	if _, err := path.Match(term, ""); err != nil {
		return nil, fault.New(fault.BadInput, "%.60q is not a pattern", term).Fix("In a pattern, * stands for any text, ? for one character, and [1-3] for one of those.")
	}
	matches := func(name string) bool {
		fits, _ := path.Match(term, name)
		return fits || isTag && slices.Contains(known.member(name).Tags, tag)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !matches(name) })
	switch {
	case len(found) > 0:
		return found, nil
	case isTag && !known.Roster.Exists():
		return nil, NoRosterError()
	case matches(known.Self.Name):
		return nil, fault.New(fault.UnknownMachine, "%.60q matches only this machine", term).Fix("`fleet status` lists the others, with their tags.")
	}
	return nil, fault.New(fault.UnknownMachine, "%.60q matches no machine", term).Fix("`fleet status` lists the machines with their tags, and `fleet sync` finds new ones.")
}

// tagged names the members that have a tag.
func (known View) tagged(tag string) (names []string) {
	for name, member := range known.Roster.Members {
		if slices.Contains(member.Tags, tag) {
			names = append(names, name)
		}
	}
	return names
}
