package mcplimit

import (
	"encoding/json"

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
	document, _ := json.Marshal(fault.Document{Error: fault.From(err)}) // It holds only strings.
	return Result{Text: string(document), Failed: true}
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
func size[T string | json.RawMessage](value T) int {
	encoded, _ := json.Marshal(value) // Data that is no JSON fails when it is sent.
	return len(encoded)
}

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
