package index

import (
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// What a path says of a file, by conventions that hold across languages.
var (
	credentialPath = lazyregexp.New(`(?:^|/)(?:\.env(?:\.[^/]*)?|[^/]*\.(?:env|pem|key|p12|pfx|jks|keystore|kdbx|tfstate|tfvars)|` +
		`id_(?:rsa|dsa|ecdsa|ed25519)|[._]netrc|\.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials)|rclone\.conf|` +
		`credentials|(?:credentials|secrets?)\.(?:json|ya?ml|toml|ini|txt))$`)
	samplePath = lazyregexp.New(`\.(?:example|sample|template|dist)$`)

	testPath = lazyregexp.New(`(?:^|/)(?:tests?|specs?|__tests__|testdata|fixtures)/|(?:^|/)test_[^/]*$|` +
		`(?:[._-](?:test|spec)|[a-z]Tests?)\.\w+$`)
	prosePath   = lazyregexp.New(`(?i)\.(?:md|mdx|markdown|rst|adoc|txt|html?|\d)$|(?:^|/)(?:docs?/|(?:readme|license|copying|news|changes|changelog|authors)$)`)
	derivedPath = lazyregexp.New(`(?i)(?:^|/)(?:vendor|node_modules|third_party)/|\.(?:lock|sum|map|svg|min\.\w+)$|-lock\.\w+$|` +
		`(?:^|/)(?:changelog|changes|news|history)(?:\.(?:md|rst|txt))?$`)
	structuralPath = lazyregexp.New(`(?i)^(?:readme(?:\.\w+)?|(?:agents|claude|contributing|architecture)\.md|fleet_manifest\.yaml|` +
		`go\.mod|package\.json|pyproject\.toml|cargo\.toml|pom\.xml|makefile|cmakelists\.txt)$`)
)

func holdsCredentials(name string) bool {
	name = strings.ToLower(name)
	return credentialPath.MatchString(name) && !samplePath.MatchString(name)
}

// stemOf is a file's name without its folder and extension.
func stemOf(name string) string {
	return strings.TrimSuffix(path.Base(name), path.Ext(name))
}

// isEntry reports whether a file stands for its folder.
func isEntry(name string) bool {
	switch stemOf(name) {
	case path.Base(path.Dir(name)), "main", "index", "mod", "lib", "__init__":
		return true
	}
	return false
}

// place is what a file's path says of it.
type place struct {
	name, folder, above              []term
	test, prose, derived, structural bool
}

func placesOf(files []file) []place {
	terms := func(text string) (all []term) {
		eachTerm(text, func(t term, _ bool) { all = append(all, t) })
		return all
	}
	places := make([]place, len(files))
	for i, f := range files {
		dir := path.Dir(f.Path)
		places[i] = place{
			name: terms(stemOf(f.Path)), folder: terms(path.Base(dir)), above: terms(path.Dir(dir)),
			test: testPath.MatchString(f.Path), prose: prosePath.MatchString(f.Path), derived: derivedPath.MatchString(f.Path),
			structural: isEntry(f.Path) || structuralPath.MatchString(f.Path),
		}
	}
	return places
}

// match counts a term once, where it says most. A scope names a folder before it names a file.
func (p place) match(w wanted) float64 {
	inName, inFolder, above := slices.Contains(p.name, w.term), slices.Contains(p.folder, w.term), slices.Contains(p.above, w.term)
	switch {
	case w.inScope && inFolder:
		return scopeWeight
	case w.inScope && (inName || above):
		return scopeWeight * 0.75
	case inName:
		return nameWeight
	case inFolder:
		return folderWeight
	case above:
		return folderWeight / 2
	}
	return 0
}
