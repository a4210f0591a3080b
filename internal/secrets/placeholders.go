package secrets

import (
	"slices"
	"strings"
	"unicode"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// plainWords are switches, and the words that stand where a secret would.
var plainWords = strings.Fields(`
	true false yes no y n on off enable enabled disable disabled none null nil unset undefined empty blank unused
	auto always never default required optional allow deny ask prompt ignore ignored skip strict active inactive
	password passwd passphrase pass pwd pw secret token key apikey accesstoken credentials user username
	secretpassword randompassword changeme changeit changethis replaceme
	example sample dummy placeholder todo tbd fixme redacted masked hidden test foo bar baz foobar xyz xoauthbasic`)

// defaultLogins are the accounts that products come with, each with its name as its password.
var defaultLogins = strings.Fields(`admin root guest anonymous postgres mysql minioadmin`)

// vendorExamples are the distinctive parts of credentials from the documentation of AWS, GitHub, Google, Azurite and MongoDB.
var vendorExamples = []string{
	"EXAMPLE", "16C7e42F292c6912E7710c838347Ae178B4a", "1B4a2e77838347a7E420ce178F2E7c69",
	"SyDaGmWKa4JsXZ-HjGw7ISLn_3namBGewQe", "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1", "D1fficultP",
}

var (
	// blank is what is to be filled in: a template's field, a variable, a row of x, or words that say so.
	blank = lazyregexp.New(`^(?:<.*>|\[.*\]|\{[^":]*\}|\$\{.*\}|\$\(.*\)|#\{.*\}|%\w+%|%(?:\(\w+\))?[a-z]|\$(?:env:)?(?:[A-Z_]+\d?|[A-Z\d]+_[A-Z\d_]+)|[xX*.•…_-]+|` +
		// A variable in small letters has to read like one, since people write $ for the s of a word.
		`\$(?:env:[a-z_]+|[a-z]{1,3}|[a-z_]*(?:_|pass|pw|secret|token|key|auth|cred|val|var|arg|input)[a-z_]*)|` +
		`(?i:(?:your|insert|enter|put|replace)[-_ ][a-z_ -]+|[a-z_ -]+[-_ ]here))$`)
	variableName = lazyregexp.New(`^[A-Z]+(?:_[A-Z]+)+$`)
	// blankToken is what documentation puts after a token's prefix and numbers: words, or a row of x or 0.
	blankToken = lazyregexp.New(`^(?:\d+-)*(?:[a-z]{1,15}(?:[-_][a-z]{1,15})*|[A-Z]{1,15}(?:[-_][A-Z]{1,15})*|(?:\w{1,12}[-_/]){0,3}(?:[xX]+|0+))$`)

	separators = strings.NewReplacer("-", "", "_", "", " ", "")
	// qualifier may come before a plain word, as in "mypassword".
	qualifier = lazyregexp.New(`^(?:my|your|the|some|db)`)
)

// isPlaceholder reports whether value only stands where a secret could, or is a word that no text can do without.
func isPlaceholder(value string) bool {
	return isBlank(value) || slices.Contains(defaultLogins, strings.ToLower(value))
}

func isBlank(value string) bool {
	word := separators.Replace(strings.ToLower(value))
	return slices.Contains(plainWords, word) || slices.Contains(plainWords, qualifier.ReplaceAllString(word, "")) ||
		blank.MatchString(value) || variableName.MatchString(value) && IsName(value) || isVendorExample(value)
}

func isVendorExample(text string) bool {
	return slices.ContainsFunc(vendorExamples, func(example string) bool { return strings.Contains(text, example) })
}

var (
	// exampleHost is reserved for documentation, or is what documentation calls the reader's own.
	exampleHost = lazyregexp.New(`(?i)(?:^|\.)(?:example\.(?:com|org|net|edu)|(?:(?:my|your)-?)?(?:company|domain)\.com|[\w-]+\.(?:example|invalid|tld))(?:$|[^\w.-]|\.(?:$|\W))`)
	exampleUser = lazyregexp.New(`(?i)^(?:(?:my|your)[-_]?)?user[-_]?name$|^your[-_]?user$`)
	// description says what to put in, as "personal-access-token" does.
	description = lazyregexp.New(`(?i)^(?:(?:my|your|the|a|some|app|application|specific|personal|access|api|auth|oauth|deploy|private|secret|user|account|` +
		`db|database|proxy|git|github|gitlab)[-_. ]?)+(?:password|passwd|pass|pwd|token|key|secret)$`)
)

// isExample reports whether a login that is not this machine's own is one from documentation.
func (l login) isExample() bool {
	password, _ := unescape(l.password)
	switch {
	case isBlank(l.password), description.MatchString(password), showsEscaping(password):
		return true
	case l.user == password && isPlaceholder(password), l.user == "scott" && password == "tiger": // Oracle's and SQLAlchemy's.
		return true
	case strings.HasPrefix(password, "$") && (strings.HasPrefix(l.user, "$") || strings.HasPrefix(l.host, "$")):
		return true
	}
	// Whoever hides a host or a user before pasting a URL may forget the password.
	return (exampleHost.MatchString(l.host) || exampleUser.MatchString(l.user)) && !looksGenerated(password)
}

// showsEscaping reports whether text is "password" with one sign put in, or put for a letter.
func showsEscaping(text string) bool {
	const word = "password"
	sign := strings.IndexFunc(text, func(r rune) bool { return unicode.IsPunct(r) || unicode.IsSymbol(r) })
	if sign < 0 || len(text) != len(word) && len(text) != len(word)+1 {
		return false
	}
	return strings.HasPrefix(word, text[:sign]) && strings.HasSuffix(word, text[sign+1:])
}

// looksGenerated reports whether text mixes letters and digits as no word with a number after it does.
func looksGenerated(text string) bool {
	stem := strings.TrimRightFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
	mixesCase := strings.ContainsFunc(stem, unicode.IsUpper) && strings.ContainsFunc(stem, unicode.IsLower)
	return strings.ContainsFunc(stem, unicode.IsDigit) && (len(text) >= 16 || len(text) >= 8 && mixesCase)
}
