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

	testPath = lazyregexp.New(`(?:^|/)(?:tests?|testing|e2e|specs?|__tests__|testdata|fixtures)/|(?:^|/)test_[^/]*$|` +
		`(?:[._-](?:test|spec)|[a-z]Tests?)\.\w+$`)
	prosePath   = lazyregexp.New(`(?i)\.(?:md|mdx|markdown|rst|adoc|txt|html?|\d)$|(?:^|/)(?:docs?/|(?:readme|license|copying|news|changes|changelog|authors)$)`)
	derivedPath = lazyregexp.New(`(?i)(?:^|/)(?:vendor|node_modules|third_party)/|\.(?:lock|sum|map|svg|min\.\w+)$|-lock\.\w+$|` +
		`(?:^|/)(?:changelog|changes|news|history)(?:\.(?:md|rst|txt))?$`)
	settingsPath = lazyregexp.New(`(?i)(?:^|/)(?:\.[^/]*|[^./]*)$|\.(?:json\w?|ya?ml|toml|xml|ini|cfg|conf|properties|csv|mod|snap|patch)$`)
	// testAffix is what a test's name adds to the name of the file that it tests.
	testAffix = lazyregexp.New(`^test[_-]|[._-](?:test|spec)$|Tests?$`)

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

// kind is what a file is for. Source is whatever is nothing else, so that no language needs listing.
type kind int

const (
	source kind = iota
	test
	prose
	settings
	derived
)

func kindOf(name string) kind {
	switch {
	case derivedPath.MatchString(name):
		return derived
	case testPath.MatchString(name):
		return test
	case prosePath.MatchString(name):
		return prose
	case settingsPath.MatchString(name):
		return settings
	}
	return source
}

// place is what a file's path says of it.
type place struct {
	name, folder, above []term
	kind                kind
	// subject is the same for a file and for its tests.
	subject string
}

func placesOf(files []file) []place {
	places := make([]place, len(files))
	for i, f := range files {
		dir, name := path.Dir(f.Path), stemOf(f.Path)
		places[i] = place{
			name: termsOf(name), folder: termsOf(path.Base(dir)), above: termsOf(path.Dir(dir)),
			kind: kindOf(f.Path), subject: testAffix.ReplaceAllString(name, ""),
		}
	}
	return places
}

// match counts a term once, where it says most. A scope names a folder before it names a file.
func (p *place) match(w wanted) float64 {
	inName, inFolder, above := slices.Contains(p.name, w.term), slices.Contains(p.folder, w.term), slices.Contains(p.above, w.term)
	switch {
	case w.inScope && inFolder:
		return scopeWeight
	case w.inScope && (inName || above):
		return scopeWeight * 0.4
	case inName:
		return nameWeight
	case inFolder:
		return folderWeight
	case above:
		return folderWeight / 2
	}
	return 0
}
