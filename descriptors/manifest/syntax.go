package manifest

import (
	"errors"
	"io"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

var (
	yamlPrefix = lazyregexp.New(`^yaml: (line \d+: )?`)
	badIndent  = lazyregexp.New(`^ *(?:\t|[^\P{Zs} ])`)
	unreadable = lazyregexp.New(`[^\P{Cc}\t\n]`)
)

// accidents are what pasting and merging leave behind. They are looked for only in a file that is refused anyway.
var accidents = []struct {
	shape        lazyregexp.Regexp
	message, fix string
}{
	{lazyregexp.New(`(?m)^<{7} `), "there is a merge conflict", "Keep one side, and remove git's markers."},
	{lazyregexp.New("(?m)^```"), "there is a Markdown fence", "Remove the lines of backticks."},
	{lazyregexp.New(`(?m)^ *(- *)?(\w+:|-)[^\P{Zs} ]`), "there is a no-break space", "Type an ordinary space in its place."},
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// refuse reports a known accident, if the file has one, instead of the YAML errors that it causes.
func refuse(text string, found problems) error {
	for _, accident := range accidents {
		if at := accident.shape.FindStringIndex(text); at != nil {
			return problems{{lineAt(text, at[0]), accident.message, accident.fix}}.fault(fault.BadInput)
		}
	}
	lines, first := strings.Split(text, "\n"), found[0].Line
	if 0 < first && first <= len(lines) && badIndent.MatchString(lines[first-1]) {
		found = problems{{first, "it is indented with a tab or a no-break space", "Indent with ordinary spaces."}}
	}
	return found.fault(fault.BadInput)
}

// document gives the root of the file's one YAML document.
func document(text string) (*yaml.Node, *Problem) {
	if at := unreadable.FindStringIndex(text); at != nil {
		return nil, &Problem{lineAt(text, at[0]), "there is a control character", "Save the file as plain text in UTF-8."}
	}
	switch docs, err := documents(text); {
	case err != nil:
		cause := plaintext.Cut(plaintext.Line(yamlPrefix.ReplaceAllString(err.Error(), "")), 200)
		return nil, &Problem{lineOfError(text, err), "it is not valid YAML: " + cause,
			"Check the indentation and brackets, and quote values that begin with * or hold ': '."}
	case len(docs) == 0:
		return nil, &Problem{1, "the file is empty", "Begin it with `version: 1`."}
	case len(docs) > 1:
		return nil, &Problem{docs[1].Line, "a second YAML document begins", "Remove the `---`."}
	default:
		return docs[0].Content[0], nil
	}
}

// documents leaves out empty ones.
func documents(text string) (docs []yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			docs = append(docs, doc)
		}
	}
}

// lineOfError finds how many lines it takes to cause err.
// The library's own number is often that of the block around the mistake, or missing.
func lineOfError(text string, err error) int {
	lines := strings.SplitAfter(text, "\n")
	return sort.Search(len(lines), func(n int) bool {
		_, sooner := documents(strings.Join(lines[:n], ""))
		return sooner != nil && sooner.Error() == err.Error()
	})
}
