package secrets

import (
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	number = lazyregexp.New(`^-?\d{1,3}$`)
	// option is NAME=VALUE in a connection string, a URL's query or a command line.
	option = lazyregexp.New(`(?:^|[\s,;?&])-{0,2}([\w.-]+)=(?:"([^"]*)"|'([^']*)'|([^\s,;&]*))`)
	// mysqlLogin is the address of Go's MySQL driver, which has no scheme.
	mysqlLogin = lazyregexp.New(`^[^:/\s]*:(\S+)@(?:tcp|unix)\(`)
	httpLogin  = lazyregexp.New(`(?:^|: *)(?:Bearer|Basic|Token|token) +(\S{8,})$`)
)

// InSetting gives the secrets in a setting, a variable or an option: its value if its name says so, and
// under any name the passwords and tokens of a URL, a connection string or a login that it holds.
func InSetting(name, value string) (values []string) {
	value = strings.TrimSpace(value)
	if isSecret(name, value) {
		values = append(oauthTokens(value), value)
	}
	values = append(values, urlPasswords(value)...)
	if decoded, _ := unescape(value); strings.Count(decoded, "://") > strings.Count(value, "://") {
		values = append(values, urlPasswords(decoded)...)
	}
	for _, m := range option.FindAllStringSubmatch(value, -1) {
		// PWD alone is a folder in the environment, but a password in ODBC.
		if text := cmp.Or(m[2:]...); isSecret("_"+m[1], text) {
			values = append(values, withUnescaped(text)...)
		}
	}
	for _, login := range []lazyregexp.Regexp{mysqlLogin, httpLogin} {
		if m := login.FindStringSubmatch(value); m != nil {
			values = append(values, m[1])
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" || isPlaceholder(value) })
}

// urlPasswords takes no login for an example, since the machine uses it.
func urlPasswords(value string) (passwords []string) {
	if l, found := loginInValue(value); found {
		return withUnescaped(l.password)
	}
	for rest := value; strings.Contains(rest, "://"); {
		start := strings.Index(rest, "://")
		if l, found := loginInText(rest, start, start+len("://")); found {
			passwords = append(passwords, withUnescaped(l.password)...)
		}
		rest = rest[start+len("://"):]
	}
	return passwords
}

func isSecret(name, value string) bool {
	return nameCertainty(name).admits(value) && !number.MatchString(value) && !isPath(value)
}

// isPath tells where a key is kept from a key that happens to start with a slash.
func isPath(value string) bool {
	if !filepath.IsAbs(value) {
		return strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./")
	}
	_, err := os.Stat(value)
	return err == nil
}

func withUnescaped(text string) []string {
	if unescaped, err := url.PathUnescape(text); err == nil && unescaped != text {
		return []string{text, unescaped}
	}
	return []string{text}
}

// oauthTokens opens rclone's JSON form of a login, whose parts can leak one by one. Any other text has none.
func oauthTokens(text string) []string {
	var login struct {
		Access  string `json:"access_token"`
		Refresh string `json:"refresh_token"`
	}
	if json.Unmarshal([]byte(text), &login) != nil {
		return nil
	}
	return []string{login.Access, login.Refresh}
}
