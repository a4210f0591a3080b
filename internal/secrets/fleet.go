package secrets

import (
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// Fleetpost's own secrets are a prefix and base32. They still work when broken over lines, so they are found that way too.
const (
	invitePrefix   = "fleetpost-invite-"
	recoveryPrefix = "fleetpost-recovery-"

	minInviteChars = 150
	recoveryChars  = 58
	// minPieceChars tells a line of such a secret from a word.
	minPieceChars = 16
)

var (
	// gap is what wrapping, quoting or JSON puts between two pieces.
	gap     = lazyregexp.New(`^(?:\\[rn]|[\s>"'\\]){1,80}`)
	lineEnd = lazyregexp.New(`^[ \t"'\\]{0,8}(?:[\r\n]|\\[rn]|$)`)
)

// wrappedToken describes a secret with so many characters after its prefix, or if not exact, at least so many.
func wrappedToken(what, prefix string, chars int, exact bool) shape {
	prefixes := []string{prefix, strings.ToUpper(prefix), "F" + prefix[1:]}
	return shape{what: what, prefixes: prefixes, measure: func(text string, start, after int) (int, int, bool) {
		count := base32Run(text[after:])
		end := after + count
		if count > 0 && strings.Trim(text[after:end], "xX") == "" || exact && count > chars {
			return 0, 0, false
		}
		for broken := false; !exact || count < chars; broken = true {
			between := gap.FindString(text[end:])
			piece := base32Run(text[end+len(between):])
			isLast := piece < minPieceChars
			// Only its place tells a short last piece from the next word.
			isDue := exact && count+piece == chars || !exact && (broken || count < chars) && count >= minPieceChars && lineEnd.MatchString(text[end:])
			if piece == 0 || isLast && (!isDue || between == "") {
				break
			}
			end, count = end+len(between)+piece, count+piece
			if isLast {
				return start, end, true
			}
		}
		// The rest of one that stops at a line's end may be out of sight.
		return start, end, count >= chars || count >= minPieceChars && lineEnd.MatchString(text[end:])
	}}
}

// base32Run measures the base32 at the start of text, which is all in one case.
func base32Run(text string) int {
	run := func(first, last byte) (n int) {
		for n < len(text) && (first <= text[n] && text[n] <= last || '2' <= text[n] && text[n] <= '7') {
			n++
		}
		return n
	}
	return max(run('a', 'z'), run('A', 'Z'))
}

var (
	openToken = lazyregexp.New(`(?i)(` + invitePrefix + `|` + recoveryPrefix + `)([a-z2-7]*)[\s"'\\]*$`)
	// longPiece may follow a log's time stamp, or the mask of a line that was cut.
	longPiece  = lazyregexp.New(`(?:^|[\s>"'\]])([a-z2-7]{16,}|[A-Z2-7]{16,})`)
	shortPiece = lazyregexp.New(`^[\s>"']*([a-z2-7]+|[A-Z2-7]+)(?:[\s"']|$)`)
)

// tokenLines masks the further lines of a wrapped token, which may come in later writes than its first.
type tokenLines struct {
	// open says that the last line ended in a token, and wrapped that this token is known to be broken over lines.
	open, wrapped bool
}

func (t *tokenLines) mask(text string) string {
	if plain := withoutNULs(text); !t.open && !strings.Contains(plain, "leetpost-") && !strings.Contains(plain, "LEETPOST-") {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		plain := withoutNULs(line)
		if t.open && plain != "" {
			for _, piece := range t.piecesIn(plain) {
				line = maskPiece(line, piece)
			}
		}
		if m := openToken.FindStringSubmatch(plain); m != nil {
			if strings.EqualFold(m[1], recoveryPrefix) {
				t.open = len(m[2]) < recoveryChars
				t.wrapped = len(m[2]) >= minPieceChars
			} else {
				t.open = true
				t.wrapped = len(m[2]) >= minPieceChars && len(m[2]) < minInviteChars
			}
		}
		out.WriteString(line)
	}
	return out.String()
}

// piecesIn gives the parts of the open token in a line, and notes whether it goes on.
func (t *tokenLines) piecesIn(line string) (pieces []string) {
	t.open = false
	for _, m := range longPiece.FindAllStringSubmatch(line, -1) {
		pieces = append(pieces, m[1])
		t.open, t.wrapped = lineEnd.MatchString(line[strings.LastIndex(line, m[1])+len(m[1]):]), true
	}
	if m := shortPiece.FindStringSubmatch(line); m != nil && pieces == nil && t.wrapped {
		return []string{m[1]}
	}
	return pieces
}

func maskPiece(line, piece string) string {
	if !strings.Contains(line, "\x00") {
		return strings.Replace(line, piece, masked, 1)
	}
	// Without its last NUL, ASCII is the same in either order of UTF-16.
	wide := func(text string) string { return strings.TrimSuffix(littleEndian.encode(text), "\x00") }
	return strings.Replace(line, wide(piece), wide(masked), 1)
}

var anyFleetSecret = lazyregexp.New(`(?i)(fleetpost-(?:invite|recovery)-)[a-z2-7]+`)

// MaskFleetSecrets hides every token and recovery key, however short. It is for messages that quote the start of a misplaced argument.
func MaskFleetSecrets(text string) string { return anyFleetSecret.ReplaceAllString(text, "$1…") }
