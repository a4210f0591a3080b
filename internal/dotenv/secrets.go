package dotenv

import (
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const assignmentFix = "Write NAME=value or NAME='value', and close every quote."

var (
	// secretValue is one quoted text or the rest of the line, and then any comment.
	secretValue  = lazyregexp.New(`^(?:[ \t]*('[^']*'|"(?s:[^"\\]|\\.)*")|((?:#.*?|[ \t]*[^\s'"#].*?)??))(?:[ \t]+#.*|[ \t]*)(?m:$)`)
	secretShield = lazyregexp.New(`\\[n"\\$]?|[$#]`)
	escapes      = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// ReadSecrets returns the values in the file at path. It expands nothing, since a password may hold a
// dollar sign. With the error for a bad line it returns the other lines' values, which must still be masked.
func ReadSecrets(path string) (map[string]string, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, fault.New(fault.BadSettings, "WATCHER_SECRETS_FILE: %w", err).Fix("%s", fault.From(err).Hint)
	}
	statements, badLine := split(text, (*statement).scanSecret)
	problem := &Problem{"is not an assignment", assignmentFix}
	values := map[string]string{}
	for _, s := range statements {
		if s.Problem == nil {
			values[s.Key] = s.Text
		} else if badLine == 0 || s.Line < badLine {
			badLine, problem = s.Line, s.Problem
		}
	}
	if badLine == 0 {
		return values, nil
	}
	return values, fault.New(fault.BadSettings, "the secrets file %s cannot be read: line %d %s", path, badLine, problem.Cause).Fix("%s", problem.Fix)
}

func (s *statement) scanSecret(text string) (length int) {
	m := secretValue.FindStringSubmatch(text)
	if m == nil {
		s.fail("has an unclosed quote, or text outside its quotes", assignmentFix)
		return 0
	}
	part := m[1] + strings.TrimSpace(m[2])
	s.Text = s.unquote(part, secretShield, func(token string) string {
		if part[0] == '"' {
			return escapes.Replace(token)
		}
		return token
	})
	return len(m[0])
}
