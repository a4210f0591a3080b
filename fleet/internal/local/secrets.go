package local

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// Secrets are the values that must never leave this machine.
func (m *Machine) Secrets() []string {
	values := slices.Concat(m.Settings.Secrets(), m.Remote.Secrets(), m.RoleSecrets())
	// Masking an error must not make a key as its side effect.
	if m.Has(layout.Key) {
		if key, err := m.Key(); err == nil {
			values = append(values, key.Secrets()...)
		}
	}
	file, _ := statefile.ReadFile(m.Path(layout.SealingKey)) // There may be none.
	return append(values, sealing.Secrets(plaintext.Decode(file))...)
}

// Scanner finds this machine's secrets, and anything else that looks like one.
func (m *Machine) Scanner() *secrets.Scanner { return secrets.New(m.Secrets()) }

// Mask hides the secrets in text.
func (m *Machine) Mask(text string) string { return m.Scanner().Mask(text) }

// Describe makes an error fit to be shown or stored.
func (m *Machine) Describe(err error) *fault.Error {
	described := fault.From(err)
	described.Message = m.Mask(described.Message)
	return described
}

// Explain words a failure and its fix on one line, with no secret in it.
func (m *Machine) Explain(err error) string {
	described := m.Describe(err)
	return plaintext.Line(strings.TrimSuffix(described.Message, ".") + ". " + described.Hint)
}

// LeftToCycle words the note for a change that took effect here but not yet in the shared folder.
func (m *Machine) LeftToCycle(done, why string, err error) string {
	hint := ""
	if err != nil {
		described := m.Describe(err)
		why = described.Message
		if described.Code != fault.Unreachable {
			hint = described.Hint
		}
	}
	return strings.TrimSpace(done + ", and a later cycle completes it: " + strings.TrimSuffix(why, ".") + ". " + hint)
}

var (
	// jsonString takes a field's name along with its string, or with its colon.
	jsonString = lazyregexp.New(`("[a-z_]+": )("(?:[^"\\]|\\.)*")?|"(?:[^"\\]|\\.)*"`)
	// ownField matches the fields that hold only our own words and times. A weak password such as
	// "failed" or "2026" must not make them unreadable.
	ownField = lazyregexp.New(`^"(?:state|code|time|started|ended)": $`)
)

// MaskedJSON encodes a result. Each string is masked as the text it stands for, where no escape can hide a secret.
func (m *Machine) MaskedJSON(value any) (json.RawMessage, error) {
	encoded, err := json.MarshalIndent(value, "", "  ")
	scanner := m.Scanner()
	return jsonString().ReplaceAllFunc(encoded, func(match []byte) []byte {
		field := jsonString().FindSubmatch(match)[1]
		var text string
		if ownField().Match(field) || json.Unmarshal(match[len(field):], &text) != nil {
			return match
		}
		quoted, _ := json.Marshal(scanner.Mask(text)) // A string always encodes.
		return slices.Concat(field, quoted)
	}), err
}
