package mcplimit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// minValueBytes keeps ids, times and the tags of a fence whole.
	minValueBytes = 160
	// minItems of a list are shortened before any of them is left out.
	minItems = 4
	// An object with more than maxFields members is a map, of which some may be left out.
	maxFields     = 40
	maxListsNamed = 5
)

// shortening is the member "cut" of a document.
type shortening struct {
	Note     string `json:"note"`
	ResultID string `json:"result_id"`
	Parts    int    `json:"parts"`
	// Lists says which lists lack their middle. A text says so itself.
	Lists []string `json:"lists,omitempty"`
}

// shortenDocument makes a JSON object fit the limit even as a text, in which it is escaped once more.
func shortenDocument(document json.RawMessage, limit int, how shortening) json.RawMessage {
	for room := limit - roomForNote; ; {
		s, members := how, make(map[string]json.RawMessage)
		if room >= minValueBytes {
			_ = json.Unmarshal(s.value("", document, room), &members) // Of anything but an object, only the note is left.
		}
		members["cut"] = encode(s)
		short := encode(members)
		took := size(string(short))
		if took <= limit || room < minValueBytes {
			return short
		}
		room = scale(room, limit, took)
	}
}

// value shortens any JSON value to about room bytes, and keeps its type.
func (s *shortening) value(path string, value json.RawMessage, room int) json.RawMessage {
	// A list or object with less room than one value is emptied, or nesting would have no bound.
	tooDeep := room < minValueBytes
	room = max(room, minValueBytes)
	var text string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	switch {
	case len(value) <= room:
		return value
	case tooDeep && value[0] == '[':
		return json.RawMessage("[]")
	case tooDeep && value[0] == '{':
		return json.RawMessage("{}")
	case json.Unmarshal(value, &text) == nil && size(text) > room:
		return encode(shortenText(text, room))
	case json.Unmarshal(value, &list) == nil:
		return encode(s.list(path, list, room))
	case json.Unmarshal(value, &object) == nil:
		return encode(s.object(path, object, room))
	}
	return value
}

func (s *shortening) list(path string, items []json.RawMessage, room int) []json.RawMessage {
	first, last := s.ends(path, items, room)
	items = slices.Concat(items[:first], items[len(items)-last:])
	share := fairShare(items, room-len(items))
	for i, item := range items {
		items[i] = s.value(path+"[]", item, share)
	}
	return items
}

func (s *shortening) object(path string, members map[string]json.RawMessage, room int) map[string]json.RawMessage {
	keys := slices.Sorted(maps.Keys(members))
	if len(keys) > maxFields {
		entries := make([]json.RawMessage, len(keys))
		for i, key := range keys {
			entries[i] = encode(map[string]json.RawMessage{key: members[key]})
		}
		first, last := s.ends(path, entries, room)
		keys = slices.Concat(keys[:first], keys[len(keys)-last:])
	}
	kept := make(map[string]json.RawMessage, len(keys))
	for _, key := range keys {
		kept[key] = members[key]
		room -= len(key) + len(`"":,`)
	}
	share := fairShare(slices.Collect(maps.Values(kept)), room)
	for _, key := range keys {
		kept[key] = s.value(path+"."+key, kept[key], share)
	}
	return kept
}

// ends counts the items to keep at each end of a list. So its newest stay, whichever its order.
func (s *shortening) ends(path string, items []json.RawMessage, room int) (first, last int) {
	for left := room; first+last < len(items); {
		next, count := first, &first
		if last < first {
			next, count = len(items)-1-last, &last
		}
		left -= min(len(items[next])+1, room/minItems)
		if left < 0 {
			break
		}
		*count++
	}
	if first+last < len(items) && len(s.Lists) < maxListsNamed {
		s.Lists = append(s.Lists, fmt.Sprintf("%s has the first %d and the last %d of %d", plaintext.Cut(plaintext.Line(path), 60), first, last, len(items)))
	}
	return first, last
}

// fairShare is the size to which the longest values must come down for all to fit in room.
func fairShare(values []json.RawMessage, room int) int {
	values = slices.SortedFunc(slices.Values(values), func(a, b json.RawMessage) int { return cmp.Compare(len(a), len(b)) })
	for i, value := range values {
		if share := room / (len(values) - i); len(value) > share {
			return share
		}
		room -= len(value)
	}
	return math.MaxInt
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Data that is not JSON fails when it is sent, and nothing else can fail.
	return data
}

// roomForGap holds the words that stand for the middle of a text.
const roomForGap = 50

// shortenText keeps both ends: a log ends with what matters, and a fence has a tag at each.
func shortenText(text string, limit int) string {
	half := (limit - roomForGap) / 2
	start, end := head(text, half), tail(text, half)
	return fmt.Sprintf("%s[… %d bytes left out …]%s", start, len(text)-len(start)-len(end), end)
}

// split cuts text into parts that each take at most limit bytes on the wire.
func split(text string, limit int) (parts []string) {
	for len(parts) == 0 || text != "" {
		part := head(text, limit)
		parts, text = append(parts, part), text[len(part):]
	}
	return parts
}

func head(text string, limit int) string {
	return shrink(min(len(text), limit), limit, func(n int) string { return text[:characterStart(text, n)] })
}

func tail(text string, limit int) string {
	return shrink(min(len(text), limit), limit, func(n int) string { return text[characterStart(text, len(text)-n):] })
}

// shrink lowers n until take(n) fits the limit on the wire.
func shrink(n, limit int, take func(n int) string) string {
	for n > 0 && size(take(n)) > limit {
		n = scale(n, limit, size(take(n)))
	}
	return take(n)
}

// scale gives a count below n that should take room bytes, where n took more.
func scale(n, room, took int) int { return int(int64(n) * int64(room) / int64(took) * 49 / 50) }

// characterStart moves i back to the start of the character that it is in.
func characterStart(text string, i int) int {
	for start := i; start < len(text) && start >= 0 && i-start < utf8.UTFMax; start-- {
		if utf8.RuneStart(text[start]) {
			return start
		}
	}
	return i
}
