package dotenv

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
)

var (
	keyShape   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	plainValue = regexp.MustCompile(`^(?:[\pL\pN_./:@+,=-]+(?: [\pL\pN_./:@+,=-]+)*)?$`)
)

// Set replaces each assignment of key in text, keeping its "export" and its comment, or else adds one.
func Set(text, key, value string) (string, error) {
	if !keyShape.MatchString(key) {
		return "", fault.New(fault.BadSettings, "a key is not a shell variable's name").Fix("Use letters, digits and '_'.")
	}
	if strings.ContainsAny(value, "\r"+placeholder+string(utf8.RuneError)) {
		return "", fault.New(fault.BadSettings, "%s holds a carriage return, a NUL or bytes that are not UTF-8", key).Fix("Type the value again.")
	}
	line := key + "=" + quote(value)
	statements, _ := split(text, (*statement).scanShell)
	statements = slices.DeleteFunc(statements, func(s statement) bool { return s.Key != key })
	for _, s := range slices.Backward(statements) {
		text = text[:s.start] + line + text[s.end:]
	}
	if len(statements) > 0 {
		return text, nil
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + line + "\n", nil
}

// quote writes text so that both [Parse] and a shell read it back. Reopening the quotes
// after a line break keeps the next line from looking like a setting of its own.
func quote(text string) string {
	if plainValue.MatchString(text) {
		return `"` + text + `"`
	}
	return "'" + strings.NewReplacer("'", `'\''`, "\n", "\n''").Replace(text) + "'"
}
