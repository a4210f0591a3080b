package statefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// snapshot is the rows of a log up to a position. It never changes, so views share it.
//
// A line of the log is a row's id, a tab and its JSON. It replaces any earlier line with that id,
// and one with no JSON deletes the row. An id is the table's name and the quoted key.
type snapshot struct {
	position
	rows map[string]*row
	// live counts the bytes of the lines that no later one has replaced.
	live int64
	// ordered sorts the rows once, for all readers.
	ordered func() []*row
}

type row struct {
	line []byte
	// order is where in the log the row first appeared.
	order int64
	// A row is decoded when it is first asked for, so one that is not needed costs almost nothing.
	decode sync.Once
	value  any
}

// with gives the snapshot that follows once lines are appended.
func (s snapshot) with(lines []byte) snapshot {
	if len(lines) == 0 {
		return s
	}
	s.rows, s.CRC = maps.Clone(s.rows), crc32.Update(s.CRC, crc32.IEEETable, lines)
	if s.rows == nil {
		s.rows = make(map[string]*row, bytes.Count(lines, []byte("\n")))
	}
	for line := range bytes.Lines(lines) {
		id, value, _ := bytes.Cut(line, []byte("\t"))
		order := s.Size
		if old := s.rows[string(id)]; old != nil {
			order, s.live = old.order, s.live-int64(len(old.line))
		}
		if len(value) > 1 {
			s.rows[string(id)], s.live = &row{line: line, order: order}, s.live+int64(len(line))
		} else {
			delete(s.rows, string(id))
		}
		s.Size += int64(len(line))
	}
	s.ordered = sync.OnceValue(func() []*row {
		return slices.SortedFunc(maps.Values(s.rows), func(a, b *row) int { return cmp.Compare(a.order, b.order) })
	})
	return s
}

// sorted gives the rows whose ids have that prefix, in their order.
func (s snapshot) sorted(prefix string) []*row {
	if len(s.rows) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.ordered()), func(r *row) bool { return !bytes.HasPrefix(r.line, []byte(prefix)) })
}

// Rows are those of a [View]. It hands out copies, and a commit stores the ones that were changed.
type Rows struct {
	base   snapshot
	copies map[string]*rowCopy
}

type rowCopy struct {
	id    string
	order int64
	// value is nil once the row is deleted. stored is nil unless it is known to match the log.
	value, stored any
}

func (r *Rows) copyOf(id string) *rowCopy {
	if r.copies == nil {
		r.copies = make(map[string]*rowCopy)
	}
	if r.copies[id] == nil {
		r.copies[id] = &rowCopy{id: id, order: r.base.Size + int64(len(r.copies))}
		if stored := r.base.rows[id]; stored != nil {
			r.copies[id].order = stored.order
		}
	}
	return r.copies[id]
}

func (r *Rows) sorted(keep func(*rowCopy) bool) []*rowCopy {
	copies := slices.DeleteFunc(slices.Collect(maps.Values(r.copies)), func(c *rowCopy) bool { return !keep(c) })
	slices.SortFunc(copies, func(a, b *rowCopy) int { return cmp.Compare(a.order, b.order) })
	return copies
}

// changes gives the lines that bring the log up to date.
func (r *Rows) changes() (lines []byte, err error) {
	for _, c := range r.sorted(func(c *rowCopy) bool { return c.stored == nil || !reflect.DeepEqual(c.value, c.stored) }) {
		var value []byte
		c.stored = nil
		if c.value != nil {
			value, err = json.Marshal(c.value)
		}
		if err != nil {
			return nil, err
		}
		line := fmt.Appendf(nil, "%s\t%s\n", c.id, value)
		if old := r.base.rows[c.id]; old == nil && c.value != nil || old != nil && !bytes.Equal(old.line, line) {
			lines = append(lines, line...)
		}
	}
	return lines, nil
}

// Table is the rows of one type in a view, by key. Changing a row through its pointer changes the view.
type Table[T any] struct {
	rows   *Rows
	prefix string
	detach func(*T)
}

// NewTable names a table. Rows are shallow copies of values that other views share, so detach
// must clone any slice or map that will be changed in place. It may be nil.
func NewTable[T any](rows *Rows, name string, detach func(*T)) Table[T] {
	return Table[T]{rows, name + " ", detach}
}

// Get gives a row, or nil.
func (t Table[T]) Get(key string) *T { return t.get(t.prefix + strconv.Quote(key)) }

func (t Table[T]) decode(r *row) T {
	r.decode.Do(func() {
		r.value = new(T)
		_ = json.Unmarshal(r.line[bytes.IndexByte(r.line, '\t'):], r.value) // By the checksum, it is as it was written.
	})
	value := *r.value.(*T)
	if t.detach != nil {
		t.detach(&value)
	}
	return value
}

func (t Table[T]) get(id string) *T {
	if stored := t.rows.base.rows[id]; stored != nil && t.rows.copies[id] == nil {
		c := t.rows.copyOf(id)
		c.value = new(t.decode(stored))
		c.stored = stored.value
	}
	if c := t.rows.copies[id]; c != nil && c.value != nil {
		return c.value.(*T)
	}
	return nil
}

// Put adds a row after all others, or replaces the one with that key.
func (t Table[T]) Put(key string, value *T) {
	t.rows.copyOf(t.prefix + strconv.Quote(key)).value = value
}

// Delete removes a row, if it exists.
func (t Table[T]) Delete(key string) { t.rows.copyOf(t.prefix + strconv.Quote(key)).value = nil }

func (t Table[T]) copies() []*rowCopy {
	for id := range t.rows.base.rows {
		if strings.HasPrefix(id, t.prefix) {
			t.get(id)
		}
	}
	return t.rows.sorted(func(c *rowCopy) bool { return c.value != nil && strings.HasPrefix(c.id, t.prefix) })
}

// All gives the rows in the order in which they were added.
func (t Table[T]) All() (all []*T) {
	for _, c := range t.copies() {
		all = append(all, c.value.(*T))
	}
	return all
}

// Values is a faster [Table.All] for reading. Changing what it gives does not change the view.
func (t Table[T]) Values() (values []T) {
	if t.rows.copies != nil {
		for _, value := range t.All() {
			values = append(values, *value)
		}
		return values
	}
	rows := t.rows.base.sorted(t.prefix)
	values = slices.Grow(values, len(rows))
	for _, r := range rows {
		values = append(values, t.decode(r))
	}
	return values
}

// DeleteFunc removes the rows that are chosen. It asks in the order of [Table.All].
func (t Table[T]) DeleteFunc(chosen func(*T) bool) {
	for _, c := range t.copies() {
		if chosen(c.value.(*T)) {
			c.value = nil
		}
	}
}
