package index

import (
	"unicode"
	"unicode/utf8"
)

// term is the hash of a word's stem.
type term uint32

// Longer runs are data: hashes, base64.
const maxWordBytes = 40

// eachTerm splits text into words, and identifiers into their parts. It also yields
// neighbouring parts joined, and each identifier whole, so that "modtime", "mod_time"
// and "SetModTime" all meet. Those are marked as joined.
func eachTerm(text string, yield func(t term, joined bool)) {
	var space [2 * maxWordBytes]byte
	identifier := space[:0]
	var parts, previous, start int
	endPart := func() {
		if start == len(identifier) {
			return
		}
		if len(identifier)-start <= maxWordBytes {
			yield(stem(identifier[start:]), false)
			if parts > 0 {
				yield(stem(identifier[previous:]), true)
			}
		}
		parts, previous, start = parts+1, start, len(identifier)
	}
	endIdentifier := func() {
		endPart()
		if parts > 2 {
			yield(stem(identifier), true)
		}
		identifier, parts, start = identifier[:0], 0, 0
	}
	wasUpper := false
	for i, r := range text {
		isUpper := false
		switch {
		case 'a' <= r && r <= 'z' || '0' <= r && r <= '9':
			identifier = append(identifier, byte(r))
		case r == '_' || r == '-':
			endPart()
		case r < utf8.RuneSelf && (r < 'A' || r > 'Z') || !unicode.IsLetter(r) && !unicode.IsMark(r):
			if len(identifier) > 0 {
				endIdentifier()
			}
		default:
			isUpper = unicode.IsUpper(r)
			// Scripts without spaces are taken a character at a time.
			if isUpper && (!wasUpper || startsWord(text[i+1:])) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) {
				endPart()
			}
			identifier = utf8.AppendRune(identifier, unicode.ToLower(r))
		}
		wasUpper = isUpper
	}
	endIdentifier()
}

func termsOf(text string) (terms []term) {
	eachTerm(text, func(t term, _ bool) { terms = append(terms, t) })
	return terms
}

// startsWord is true after the S of HTTPServer, and false after the D of IDs.
func startsWord(rest string) bool {
	lower := func(i int) bool { return i < len(rest) && 'a' <= rest[i] && rest[i] <= 'z' }
	return lower(0) && (rest[0] != 's' || lower(1))
}

// stem hashes a lower-case word without its English inflection: copy, copies and copied are one term.
func stem(word []byte) term {
	cut := func(suffix string) bool {
		n := len(word) - len(suffix)
		if n < 3 || string(word[n:]) != suffix {
			return false
		}
		word = word[:n]
		return true
	}
	if n := len(word); n > 3 && word[n-2] != 's' && word[n-2] != 'u' {
		cut("s")
	}
	_ = cut("ing") || cut("ed") || cut("e")
	_ = cut("y") || cut("i")
	if n := len(word); n > 3 && word[n-1] == word[n-2] && word[n-1] > '9' {
		word = word[:n-1]
	}
	hash := term(2166136261) // FNV-1a
	for _, c := range word {
		hash = (hash ^ term(c)) * 16777619
	}
	return hash
}
