package secrets

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const maxUserinfoBytes = 512

var (
	// port is what follows the colon in an address that has no password, though an @ may come later.
	port = lazyregexp.New(`^(?:(?:\d{0,5}|(?i:port))[/?#,;|)&'" ]|[$%{][^/@]*/)`)
	// notPath is a password that starts like a port. What follows has no query or list, and the @ starts no name.
	notPath = lazyregexp.New(`^\d{0,5}[/?#&'][^@,;|= ]*[^@,;|/ ]@[\w\[]`)
	// serviceScheme ends the schemes whose path is a database or a queue, and so has no @.
	serviceScheme = lazyregexp.New(`(?i)(?:postgres|postgresql|mysql|mariadb|mssql|sqlserver|mongodb|rediss?|amqps?|clickhouse|nats|smtps?)(?:\+\w+)?$`)
	wholeURL      = lazyregexp.New(`^[A-Za-z][\w+.:-]*://`)
)

// login is the account in a URL, whose password starts at the position at.
type login struct {
	user, password, host string
	at                   int
}

// urlPassword measures the password in the URL whose "://" is text[start:after].
func urlPassword(text string, start, after int) (from, to int, secret bool) {
	l, found := loginInText(text, start, after)
	return l.at, l.at + len(l.password), found && !l.isExample()
}

// encodedURLPassword is [urlPassword] for a URL that is escaped to go in another's query.
func encodedURLPassword(text string, start, _ int) (from, to int, secret bool) {
	encoded := head(text[start:], 3*maxUserinfoBytes)
	if end := strings.IndexFunc(encoded, func(r rune) bool { return endsURL(r) || r == '&' || r == '+' }); end >= 0 {
		encoded = encoded[:end]
	}
	if !strings.Contains(encoded, "%40") {
		return 0, 0, false
	}
	scheme := schemeBefore(text, start)
	decoded, offsets := unescape(encoded)
	from, to, secret = urlPassword(scheme+decoded, len(scheme), len(scheme+"://"))
	if !secret {
		return 0, 0, false
	}
	return start + offsets[from-len(scheme)], start + offsets[to-len(scheme)], true
}

// unescape gives, with the decoded text, where each of its bytes came from. A stray percent sign stays.
func unescape(text string) (string, []int) {
	decoded, offsets := make([]byte, 0, len(text)), make([]int, 0, len(text))
	for i := 0; i < len(text); i++ {
		decoded, offsets = append(decoded, text[i]), append(offsets, i)
		if text[i] != '%' {
			continue
		}
		if b, _ := hex.DecodeString(head(text[i+1:], 2)); len(b) == 1 {
			decoded[len(decoded)-1] = b[0]
			i += 2
		}
	}
	return string(decoded), offsets
}

// schemeBefore gives enough of what comes before start to hold a scheme.
func schemeBefore(text string, start int) string { return text[max(start-32, 0):start] }

// loginInText reads the URL whose "://" is text[start:after], and has to guess where it ends.
func loginInText(text string, start, after int) (login, bool) {
	if start < 2 || !isAlphanumeric(text[start-1]) || !isAlphanumeric(text[start-2]) {
		return login{}, false
	}
	rest := head(text[after:], maxUserinfoBytes)
	if strings.IndexByte(rest, '@') < 0 { // Logs are full of URLs, and this is the quick way out.
		return login{}, false
	}
	for i, r := range rest {
		if endsURL(r) || r == '\'' && closesQuote(rest[i+1:]) {
			rest = rest[:i]
			break
		}
	}
	return parseLogin(rest, after, func(string, string) bool { return serviceScheme.MatchString(schemeBefore(text, start)) })
}

// loginInValue reads a value that is one URL, so that no sign in the password can be taken for its end.
func loginInValue(value string) (login, bool) {
	scheme := wholeURL.FindString(value)
	if scheme == "" || strings.Count(value, "://") > 1 {
		return login{}, false
	}
	return parseLogin(value[len(scheme):], len(scheme), func(user, password string) bool {
		return serviceScheme.MatchString(strings.TrimSuffix(scheme, "://")) || !strings.Contains(user, ".") && user != "localhost" && looksGenerated(password)
	})
}

// parseLogin reads what follows a URL's "://", which lies at offset. If
// that could be a host, a port and a path as well, isLogin decides.
func parseLogin(rest string, offset int, isLogin func(user, password string) bool) (login, bool) {
	colon := strings.IndexAny(rest, ":/?#[ ")
	if colon < 0 || rest[colon] != ':' {
		return login{}, false
	}
	user, rest := rest[:colon], rest[colon+1:]
	at := strings.IndexByte(rest, '@')
	if at < 0 || strings.Contains(user, "@") && strings.Contains(rest[:at], "/") {
		return login{}, false
	}
	if port.MatchString(rest) && (!notPath.MatchString(rest) || !isLogin(user, rest[:at])) {
		return login{}, false
	}
	// People leave the signs in a password unescaped, so it goes on to the last @ before the path.
	if path := strings.IndexAny(rest[at:], "/?#,; "); path >= 0 {
		rest = rest[:at+path]
	}
	at = strings.LastIndexByte(rest, '@')
	l := login{user: user, password: rest[:at], host: rest[at+1:], at: offset + colon + 1}
	// docker://NAME:TAG@sha256:DIGEST names an image, and cvs://:pserver:USER@HOST has a method where the password would be.
	return l, len(l.password) > 2 && !strings.HasPrefix(l.host, "sha256:") && !strings.HasPrefix(l.password, "pserver:")
}

// closesQuote tells, by what comes after it, the apostrophe that ends a string in code from one in a password.
func closesQuote(after string) bool {
	return after == "" || strings.IndexByte(",;:.+|)]}@$%'", after[0]) >= 0
}

func endsURL(r rune) bool {
	return r <= ' ' || r == 0x7f || r == utf8.RuneError || r == '"' || r == '`' || r == '<' || r == '>' || r == '\\'
}
