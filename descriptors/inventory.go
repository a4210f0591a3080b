package descriptors

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

const (
	noteHeadBytes = 64 << 10

	noDescription  = "_(no description)_"
	unreadableNote = "_(could not be read)_"
)

var (
	noteFrontMatter = lazyregexp.New(`(?s)^\s*---[ \t]*\n(.*?)(?:(?m:^(?:---|\.\.\.)[ \t]*$)|$)`)
	// The key's line, and the indented or empty lines that continue it.
	descriptionEntry = lazyregexp.New(`(?mi)^["']?description["']?[ \t]*:(.*(?:\n(?:[ \t].*|$))*)`)
	noteLineBreak    = lazyregexp.New(`\s*\n\s*`)
	tableDivider     = lazyregexp.New(`(\\*)\|`)
)

// inventoryRow is one Markdown file under MEMORY_DIR.
type inventoryRow struct{ path, description string }

// Inventory builds inventory.md from the descriptions of the Markdown files under
// memoryDir. It is the same, byte for byte, for as long as they are.
func Inventory(memoryDir string) ([]byte, error) {
	groups, err := inventoryGroups(memoryDir)
	if err != nil {
		return nil, fault.New(fault.BadSettings, "cannot list MEMORY_DIR: %w", err).
			Fix("Set MEMORY_DIR to a folder of Markdown files, or leave it empty.")
	}
	var page bytes.Buffer
	page.WriteString("# Inventory\n\nWhat this machine has notes on, in each file's own words.\n")
	if len(groups) == 0 {
		page.WriteString("\nThere are none yet.\n")
	}
	for _, folder := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(&page, "\n## %s\n\n| File | Description |\n|---|---|\n", cmp.Or(plaintext.Line(folder), "(top level)"))
		for _, row := range groups[folder] {
			fmt.Fprintf(&page, "| %s | %s |\n", tableCell(row.path), tableCell(row.description))
		}
	}
	return page.Bytes(), nil
}

// inventoryGroups gives the rows of each first folder, in order of path.
func inventoryGroups(memoryDir string) (map[string][]inventoryRow, error) {
	// Listing it first follows a link and reports a folder that is missing or is a file.
	if _, err := os.ReadDir(memoryDir); err != nil {
		return nil, err
	}
	groups := map[string][]inventoryRow{}
	add := func(path, description string) {
		folder, _, nested := strings.Cut(path, "/")
		if !nested {
			folder = ""
		}
		groups[folder] = append(groups[folder], inventoryRow{path, description})
	}
	err := fs.WalkDir(os.DirFS(memoryDir), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == "." {
			return err
		}
		name := strings.ToLower(entry.Name())
		hidden := strings.HasPrefix(name, ".")
		switch {
		case err != nil:
			add(path+"/", unreadableNote)
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case !entry.IsDir() && !hidden && name != "index.md" && (strings.HasSuffix(name, ".md") || strings.HasSuffix(name, ".markdown")):
			add(path, describeNote(filepath.Join(memoryDir, path)))
		}
		return nil
	})
	return groups, err
}

func describeNote(path string) string {
	// Opening a named pipe would wait for ever.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return unreadableNote
	}
	head, err := userpath.ReadHead(path, noteHeadBytes)
	if err != nil {
		return unreadableNote
	}
	return cmp.Or(strings.TrimSpace(noteDescription(plaintext.Decode(head))), noDescription)
}

// noteDescription reads the one entry by itself, because people's front matter is often not YAML.
func noteDescription(note string) string {
	front := noteFrontMatter.FindStringSubmatch(strings.ReplaceAll(note, "\r", "\n"))
	if front == nil {
		return ""
	}
	entry := descriptionEntry.FindStringSubmatch(front[1])
	if entry == nil {
		return ""
	}
	// Only quotes and block scalars go to YAML, which would cut plain text at " #" and refuse it at ": ".
	text := strings.TrimSpace(entry[1])
	if strings.IndexAny(text, `"'|>`) == 0 {
		var parsed struct{ Description string }
		if yaml.Unmarshal([]byte("description: "+text), &parsed) == nil {
			return parsed.Description
		}
	}
	return text
}

// tableCell keeps text on one line and inside its column.
func tableCell(text string) string {
	text = plaintext.Block(noteLineBreak.ReplaceAllString(text, " "))
	return tableDivider.ReplaceAllString(text, `$1$1\|`)
}
