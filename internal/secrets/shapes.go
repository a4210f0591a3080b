package secrets

import (
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// shape is one kind of secret.
type shape struct {
	what string
	// prefixes have at least three bytes.
	prefixes []string
	// measure looks closely at a prefix that is text[start:after], and says where the secret lies if it marks one.
	measure func(text string, start, after int) (from, to int, secret bool)
	// own is set for a value of this machine's, and placeholder if that is a word such as "password".
	own, placeholder bool
	// needsAt is set if there is always an @ after the prefix.
	needsAt bool
}

const (
	privateKey    = "a private key"
	passwordInURL = "a password in a URL"
)

var knownShapes = []shape{
	keyFile("-----BEGIN ", armoredKey),
	keyFile("PuTTY-User-Key-File-", puttyKey),
	{what: passwordInURL, prefixes: []string{"://", `:\/\/`}, measure: urlPassword, needsAt: true},
	{what: passwordInURL, prefixes: []string{"%3A%2F%2F", "%3a%2f%2f", "%3A//"}, measure: encodedURLPassword},
	token(privateKey, `[0-9A-Z]{58,}`, "AGE-SECRET-KEY-1", "AGE-SECRET-KEY-PQ-1"),
	wrappedToken("an invite token", invitePrefix, minInviteChars, false),
	wrappedToken("a recovery key", recoveryPrefix, recoveryChars, true),
	token("a GitHub token", `[0-9A-Za-z]{36,}`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_"),
	token("a GitHub token", `\w{36,}`, "github_pat_"),
	token("a GitLab token", `[\w-]{20,}(?:\.\w{2}\.\w{9}|\.\w{9})?`, "glpat-", "gldt-", "glrt-", "glptt-"),
	token("an AWS access key", `[0-9A-Z]{16}\b`, "AKIA", "ASIA"),
	token("a Slack token", `\d+-[0-9A-Za-z-]{10,}`, "xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-"),
	token("a Slack token", `\d-[0-9A-Za-z-]{20,}`, "xapp-"),
	token("a Slack webhook", `T[0-9A-Z]{6,12}/B[0-9A-Z]{6,12}/[0-9A-Za-z]{20,}`, "hooks.slack.com/services/"),
	token("an Anthropic key", `[\w-]{32,}`, "sk-ant-"),
	token("an OpenAI key", `(?:proj|svcacct|admin)-[\w-]{32,}|[0-9A-Za-z]{32,}`, "sk-"),
	token("a Google API key", `[\w-]{35,}`, "AIza"),
	token("a Google OAuth secret", `[\w-]{24,}`, "GOCSPX-"),
	token("a Google OAuth token", `(?:[a-z]\.)?[\w-]{40,}`, "ya29.", "1//0"),
	token("a Stripe key", `[0-9A-Za-z]{20,}`, "sk_live_", "rk_live_"),
	token("an npm token", `[0-9A-Za-z]{36,}`, "npm_"),
	token("a PyPI token", `[\w-]{50,}`, "pypi-Ag"),
	token("a Hugging Face token", `[0-9A-Za-z]{34,}`, "hf_"),
}

var (
	armorLabel = lazyregexp.New(`^[0-9A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----`)
	armorEnd   = lazyregexp.New(`^-----END [0-9A-Z ]{1,60}-----`)
	// A long run of base64, or a first line of nothing else. Code and prose that only name the label have neither.
	keyMaterial = lazyregexp.New(`[0-9A-Za-z+/]{48}|^\s*\n\s*[0-9A-Za-z+/=]+\r?\n`)
	// The rest of a key whose end was cut off.
	keyRemains = lazyregexp.New(`^(?s:.*)[0-9A-Za-z+/=]{16}(?:(?:\r?\n|\\n)[0-9A-Za-z+/=]+(?m:$))?`)

	puttyHead = lazyregexp.New(`^\d: [\w@.-]{1,60}(?:\s|\\[rn]){1,20}Encryption: `)
	puttyEnd  = lazyregexp.New(`^Private-MAC: [0-9a-f]*`)
)

// maxTokenBytes is more than any token takes.
const maxTokenBytes = 4 << 10

// token describes a secret that is a word of its own: a prefix, then body.
func token(what, body string, prefixes ...string) shape {
	pattern := lazyregexp.New(`^(?:` + body + `)`)
	return shape{what: what, prefixes: prefixes, measure: func(text string, start, after int) (int, int, bool) {
		if endsInsideWord(text[:start]) {
			return 0, 0, false
		}
		found := pattern.FindString(head(text[after:], maxTokenBytes))
		end := after + len(found)
		return start, end, found != "" && !blankToken.MatchString(found) && !isVendorExample(found) && !isEncodedData(text, start, end)
	}}
}

// keyFile describes a private key, of which length measures what follows the prefix.
func keyFile(prefix string, length func(after string) (int, bool)) shape {
	return shape{what: privateKey, prefixes: []string{prefix}, measure: func(text string, start, after int) (int, int, bool) {
		n, secret := length(text[after:])
		return start, after + n, secret
	}}
}

// maxKeyBytes is more than a PGP key with several subkeys takes.
const maxKeyBytes = 32 << 10

// armoredKey measures a PEM, OpenSSH or PGP block.
func armoredKey(after string) (int, bool) {
	label := len(armorLabel.FindString(after))
	if label == 0 {
		return 0, false
	}
	body, _, _ := strings.Cut(after[label:], "-----")
	// Headers such as Proc-Type and Comment may come before the material.
	if !keyMaterial.MatchString(head(body, 512)) {
		return 0, false
	}
	if end := armorEnd.FindString(after[label+len(body):]); end != "" {
		return label + len(body) + len(end), true
	}
	return label + len(keyRemains.FindString(head(body, maxKeyBytes))), true
}

func puttyKey(after string) (int, bool) {
	if !puttyHead.MatchString(after) {
		return 0, false
	}
	key := head(after, maxKeyBytes)
	if i := strings.Index(key, "Private-MAC: "); i >= 0 {
		return i + len(puttyEnd.FindString(key[i:])), true
	}
	return len(keyRemains.FindString(key)), true
}

func head(text string, n int) string { return text[:min(n, len(text))] }
