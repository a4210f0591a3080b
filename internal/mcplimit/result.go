package mcplimit

import (
	"context"
	"encoding/json"
	"math"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// roomForNote holds what is said around a part, or after a shortened text.
const roomForNote = 500

// Result is a tool's answer. A client shows its model the text, or else the data.
type Result struct {
	Text string
	// Data is a JSON object, or nil.
	Data json.RawMessage
	// Failed results have a JSON object as their text, and no data.
	Failed bool
}

// Document is the result whose text is its data.
func Document(data json.RawMessage) Result { return Result{Text: string(data), Data: data} }

// Failure is the result whose text is the error document.
func Failure(err error) Result {
	return Result{Text: string(encode(fault.Document{Error: fault.From(err)})), Failed: true}
}

func (r Result) wire() *mcp.CallToolResult {
	result := &mcp.CallToolResult{IsError: r.Failed, Content: []mcp.Content{&mcp.TextContent{Text: r.Text}}}
	if r.Data != nil {
		result.StructuredContent = r.Data
	}
	return result
}

func (r Result) size() int { return size(r.Text) + size(r.Data) }

// size counts the bytes of a value on the wire, where a character may take six.
func size[T string | json.RawMessage](value T) int { return len(encode(value)) }

// shorten keeps a document a document, with its keys.
func (r Result) shorten(limit int, how shortening) Result {
	switch {
	case r.Failed:
		return Result{Text: string(shortenDocument(json.RawMessage(r.Text), limit, how)), Failed: true}
	case r.Text == string(r.Data):
		return Document(shortenDocument(r.Data, limit/2, how))
	}
	if room := max(limit/2, limit-size(r.Text)); size(r.Data) > room {
		r.Data = shortenDocument(r.Data, room, how)
	}
	if room := limit - size(r.Data); size(r.Text) > room {
		r.Text = shortenText(r.Text, room-roomForNote) + "\n[" + how.Note + "]"
	}
	return r
}

type resultBytesKey struct{}

// ResultBytes is the limit on the result of the call that ctx belongs to. Outside a call there is none.
func ResultBytes(ctx context.Context) int {
	if limit, found := ctx.Value(resultBytesKey{}).(int); found {
		return limit
	}
	return math.MaxInt
}

// Page gets a page of count items, or of fewer if that is too long, so that a tool
// with offsets of its own leaves no gap. It holds at least one item.
func Page[T any](limit, count int, get func(count int) (T, error)) (T, error) {
	page, took, err := measure(count, get)
	if err != nil || took <= limit || count <= 1 {
		return page, err
	}
	_, least, err := measure(1, get)
	if least > limit {
		limit = least + limit/4 // It will be shortened anyway, and what is long must not crowd out the items.
	}
	for err == nil && took > limit && count > 1 {
		count = 1 + scale(count-1, limit-least, took-least)
		page, took, err = measure(count, get)
	}
	return page, err
}

func measure[T any](count int, get func(count int) (T, error)) (page T, bytes int, err error) {
	page, err = get(count)
	if err != nil {
		return page, 0, err
	}
	data, err := json.Marshal(page)
	return page, Document(data).size(), err
}
