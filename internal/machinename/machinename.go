// Package machinename decides what a machine may be called. The name is a folder
// on every backend and a word in shell commands, so the rule is strict.
package machinename

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// All addresses every other machine, so none can have that name.
const All = "all"

// Rule says what [Check] accepts, for hints.
const Rule = "A machine's name is letters, digits, '-', '_' and '.', such as build-box."

const maxBytes = 48

var (
	shape   = lazyregexp.New(`^[\pL\pN][\pL\pM\pN._-]*$`)
	devices = lazyregexp.New(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
)

// Check says why name cannot be a machine's. The error does not repeat the name.
func Check(name string) error {
	switch {
	case name == "":
		return errors.New("it is empty")
	case len(name) > maxBytes:
		return fmt.Errorf("it is longer than %d bytes", maxBytes)
	case !shape.MatchString(name) || strings.HasSuffix(name, "."):
		return errors.New("it must start with a letter or digit, hold only those, '-', '_' and '.', and not end in '.'")
	case devices.MatchString(name):
		return errors.New("it is the name of a device on Windows")
	case strings.EqualFold(name, "00-START-HERE.md") || strings.EqualFold(name, "PROTOCOL-CHANGES.md"):
		return errors.New("it is the name of a page in the shared folder")
	case strings.EqualFold(name, All):
		return errors.New("it is the word that addresses every machine")
	}
	return nil
}

// Nearest gives the known name that is fewest edits from name, or "" if none is known.
func Nearest(name string, known []string) string {
	best, least := "", 0
	for _, candidate := range known {
		edits := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if best == "" || edits < least {
			best, least = candidate, edits
		}
	}
	return best
}
