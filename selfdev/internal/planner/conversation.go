package planner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev/index"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	// briefBytes is what is left of each side of an old turn, besides its note.
	briefBytes = 400
	// stride is how many turns age at once, so that a server's cache of the beginning lasts a while.
	stride = 8
)

// Conversation is all that the model is told.
type Conversation struct {
	// Policy and Tools are the developer's instructions. The rest is never sent in that role.
	Policy string
	Tools  []gateway.Tool
	Task   string
	Turns  []Turn
}

// Turn is a reply and what came of it.
type Turn struct {
	Said string `json:"said"`
	// Phase is the label that OpenAI gave the reply, and wants back with it.
	Phase    string `json:"phase,omitempty"`
	Observed string `json:"observed"`
	// Reminder is one short line that follows Observed. It goes out of date, so an old turn loses it.
	Reminder string `json:"reminder,omitempty"`
}

// fit makes a request of at most limit tokens. The instructions and the task stay whole.
// Old turns are shortened, then left out but for their notes, and the newest is cut only if it is too long beside those.
func (c Conversation) fit(limit int) (request, error) {
	instructions := c.instructions()
	const margin = 300 // For the marks of what was cut.
	room := (limit - margin - Tokens(instructions) - Tokens(c.Task)) * index.BytesPerToken
	if room < 4*briefBytes {
		return request{}, fault.New(fault.TooLarge, "the task and the tools' descriptions leave no room in the model's context window").
			Fix("Use a model with a larger window and set SELF_DEV_WINDOW_TOKENS, or lower SELF_DEV_CONTEXT_TOKENS.")
	}
	notes, briefs := make([]note, len(c.Turns)), make([]Turn, len(c.Turns))
	for i, turn := range c.Turns {
		notes[i], briefs[i] = turn.age(i + 1)
	}
	newest := max(len(c.Turns)-1, 0)
	older := func(turns int) int {
		if turns+2*stride <= newest {
			return turns + stride
		}
		return turns + 1
	}
	for dropped, shortened := 0, 0; ; {
		kept := recall(notes[:dropped], room/3)
		left := room - len(kept)
		r := request{instructions: instructions, messages: []message{{text: c.Task + kept}}}
		for _, turn := range slices.Concat(briefs[dropped:shortened], c.Turns[shortened:]) {
			r.messages = append(r.messages, turn.messages(left)...)
		}
		switch {
		case r.tokens() <= limit || dropped == newest:
			return r, nil
		case shortened == newest || (shortened-dropped)*2*briefBytes > left/3:
			dropped = min(older(dropped), shortened)
		default:
			shortened = older(shortened)
		}
	}
}

// messages gives both sides of a turn, in about room bytes.
func (t Turn) messages(room int) []message {
	room -= len(t.Reminder)
	said := shorten(t.Said, room/2)
	observed := shorten(t.Observed, room-len(said))
	if t.Reminder != "" {
		observed += "\n\n" + t.Reminder
	}
	// The APIs reject an empty message.
	return []message{{text: cmp.Or(strings.TrimSpace(said), "(nothing)"), phase: t.Phase}, {text: cmp.Or(observed, "(nothing)")}}
}

func (c Conversation) instructions() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n%s\n\nThe tools, each with the schema of its arguments:\n", c.Policy, replyRules)
	for _, tool := range c.Tools {
		schema, _ := json.Marshal(tool.Schema) // The gateway has checked it.
		fmt.Fprintf(&text, "\n%s: %s\n%s\n", tool.Name, shorten(tool.Description, 1000), schema)
	}
	return text.String()
}

func (r request) tokens() int {
	const framing = 4
	total := Tokens(r.instructions)
	for _, message := range r.messages {
		total += framing + Tokens(message.text)
	}
	return total
}

// Tokens estimates how many a text takes, on the high side.
func Tokens(text string) int { return (len(text) + index.BytesPerToken - 1) / index.BytesPerToken }

// shorten keeps both ends of a long text, and says that it did.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	kept := clip.New(limit)
	fmt.Fprint(kept, text)
	return kept.String()
}
