package secrets

import (
	"unicode/utf16"
	"unicode/utf8"
)

// byteOrder says whether, and how, a text is in UTF-16.
type byteOrder uint8

const (
	notUTF16 byteOrder = iota
	littleEndian
	bigEndian
)

// lowHigh gives the places of a code unit's two bytes.
func (o byteOrder) lowHigh() (low, high int) {
	if o == bigEndian {
		return 1, 0
	}
	return 0, 1
}

func (o byteOrder) encode(text string) string {
	if o == notUTF16 {
		return text
	}
	units := utf16.Encode([]rune(text))
	encoded := make([]byte, 2*len(units))
	low, high := o.lowHigh()
	for i, unit := range units {
		encoded[2*i+low], encoded[2*i+high] = byte(unit), byte(unit>>8)
	}
	return string(encoded)
}

// decode gives one U+FFFD for each broken code unit, so that a [utf16Position] can count its way back.
func (o byteOrder) decode(text string) string {
	low, high := o.lowHigh()
	decoded := make([]byte, 0, len(text)/2)
	for ; len(text) >= 2; text = text[2:] {
		r := rune(text[low]) | rune(text[high])<<8
		if utf16.IsSurrogate(r) && len(text) >= 4 {
			r = utf16.DecodeRune(r, rune(text[2+low])|rune(text[2+high])<<8)
			if r != utf8.RuneError {
				text = text[2:]
			}
		}
		decoded = utf8.AppendRune(decoded, r)
	}
	return string(decoded)
}

// utf16Position turns positions in a decoded text into those in its UTF-16 form, counting from the last one asked for.
type utf16Position struct {
	decoded              string
	decodedAt, encodedAt int
}

func (p *utf16Position) of(at int) int {
	if at >= p.decodedAt {
		p.encodedAt += utf16Bytes(p.decoded[p.decodedAt:at])
	} else {
		p.encodedAt -= utf16Bytes(p.decoded[at:p.decodedAt])
	}
	p.decodedAt = at
	return p.encodedAt
}

func utf16Bytes(text string) (n int) {
	for _, r := range text {
		n += 2 * utf16.RuneLen(r)
	}
	return n
}
