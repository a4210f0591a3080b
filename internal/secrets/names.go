package secrets

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// keyKinds are the keys that can be nothing but secrets.
const keyKinds = `(?:api|secret|access|private|auth|master|signing|encryption|license|account)_?key`

var (
	// secretName is a name that ends in a word for a secret. A short word counts only after a separator or an owner, which BYPASS has not.
	secretName = lazyregexp.New(`(?:token|secret|password|passwd|passphrase|passcode|` + keyKinds + `|` +
		`(?:_|db|pg|sql|ssh|store|key|smtp|imap|mail|ftp|admin|root|user|redis|mongo|ldap|bind|proxy|vnc|vpn|app|api|auth|login)(?:pass|pwd?)|` +
		`_(?:pat|psk|key|key_pem|key_base|key_base64|master_keys|credentials|cookies?|mnemonic|access_grant|sas_url|connection_string|` +
		`authorization|(?:redis|rediscli|basic)_auth))$`)
	publicName = lazyregexp.New(`_(?:(?:public|pub|host)_key|ask_password)$|^_pwd$`)
	// variant tells one of several secrets from the others.
	variant = lazyregexp.New(`_?(?:v?\d+|prod|production|live|stage|staging|dev|development|test|qa|uat|ci|local|ro|rw|readonly|` +
		`old|new|previous|next|primary|secondary|backup|admin|root|value|plain|b64|hex)$`)
	// gluedName may be a password with an owner that secretName does not know, or a word such as LOWPASS.
	gluedName = lazyregexp.New(`(?:pass|pwd)$`)
	otherWord = lazyregexp.New(`(?:bypass|compass|askpass|oldpwd|^_pwd)$`)

	// A plain word is no secret under a name that asks a question, as REQUIRE_TOKEN does, or has other meanings, as SORT_KEY has.
	switchName = lazyregexp.New(`_(?:require|use|enable|disable|allow|skip|ask|has|no|need|check|show)s?_`)
	vagueName  = lazyregexp.New(`_(?:key|credentials|cookies?|authorization)$`)
	keyName    = lazyregexp.New(`_` + keyKinds + `$`)
	// ownedPassword starts DB_PASSWORD_REPORTS, whose last word says whose it is. That of PASSWORD_STRENGTH does not.
	ownedPassword = lazyregexp.New(`[a-z\d]_?(?:password|passwd|passphrase)$`)
	camelHump     = lazyregexp.New(`([a-z])([A-Z][a-z])`)

	plainWord = lazyregexp.New(`^(?:[A-Za-z]?[a-z]{1,14}|[A-Z]{1,15}|[a-z]{1,12}[-_][a-z]{1,12}|\d{1,6})$`)
	// plainValue is what settings mostly hold: words with signs between them, a quantity or an address.
	plainValue = lazyregexp.New(`^(?:[./]?(?:(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,15}|\d{1,6})(?:[-_.,:/+ ]+|$))+|(?:\d{1,9}[A-Za-z]{0,3}){1,2}|\w+://.*)$`)
)

// aboutWords, after the word for a secret, say that the value only tells something about it.
var aboutWords = strings.Fields(`
	file filename path dir directory folder location url uri endpoint host server port domain address addr remote arn ref
	name id user username email owner label prefix suffix header field param var env command cmd helper program script prompt hint
	type kind format encoding algorithm algo alg cipher method mode scheme policy pattern regex layout version exchange
	ttl timeout expiry expire expires expiration lifetime age interval duration rotation seconds minutes hours days at date
	length len size bits min max limit count rounds cost budget provider backend store storage manager source engine driver
	issuer audience scope region project bucket namespace table enabled disabled required fingerprint hasher public pub`)

// certainty is how much a name says for its value being a secret.
type certainty int

const (
	never certainty = iota
	ifGenerated
	unlessPlainValue
	unlessPlainWord
	always
)

// IsName reports whether a settings key or rclone option of this name, in any case, may hold a secret.
func IsName(name string) bool { return nameCertainty(name) > ifGenerated }

func nameCertainty(name string) certainty {
	// Every word gets an underscore before it.
	name = "_" + strings.ToLower(strings.NewReplacer("-", "_", ".", "_").Replace(camelHump.ReplaceAllString(name, "${1}_$2")))
	for stem := name; ; stem = variant.ReplaceAllString(stem, "") {
		switch {
		case publicName.MatchString(stem):
			return never
		case secretName.MatchString(stem) && (switchName.MatchString(stem) || isVague(stem) && stem != "_key"):
			return unlessPlainWord
		case secretName.MatchString(stem):
			return always
		case !variant.MatchString(stem):
			return innerCertainty(stem)
		}
	}
}

// innerCertainty looks for the word for a secret before the end of a name.
func innerCertainty(name string) certainty {
	for stem := name; stem != ""; {
		cut := strings.LastIndexByte(stem, '_')
		last := stem[cut+1:]
		switch {
		case publicName.MatchString(stem), slices.Contains(aboutWords, last), slices.Contains(aboutWords, strings.TrimSuffix(last, "s")):
			return never
		case ownedPassword.MatchString(stem) && !switchName.MatchString(stem):
			return always
		case secretName.MatchString(stem) && !isVague(stem):
			return unlessPlainValue
		case secretName.MatchString(stem), gluedName.MatchString(stem) && !otherWord.MatchString(stem):
			return ifGenerated
		}
		stem = stem[:cut]
	}
	return never
}

func isVague(name string) bool { return vagueName.MatchString(name) && !keyName.MatchString(name) }

// admits reports whether value is a secret under a name of this certainty.
func (c certainty) admits(value string) bool {
	switch c {
	case ifGenerated:
		return looksGenerated(value) && !plainValue.MatchString(value)
	case unlessPlainValue:
		return !plainValue.MatchString(value)
	case unlessPlainWord:
		return !plainWord.MatchString(value)
	default:
		return c == always
	}
}
