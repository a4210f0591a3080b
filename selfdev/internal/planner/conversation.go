package planner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev/index"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	// briefBytes is what is left of each side of an old turn.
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
}

// fit makes a request of at most limit tokens. The instructions and the task stay whole.
// Old turns are shortened, then left out, and the newest is cut only if it is too long by itself.
func (c Conversation) fit(limit int) (request, error) {
	instructions := c.instructions()
	const margin = 300 // For the marks of what was cut.
	room := (limit - margin - Tokens(instructions) - Tokens(c.Task)) * index.BytesPerToken
	if room < 4*briefBytes {
		return request{}, fault.New(fault.TooLarge, "the task and the tools' descriptions leave no room in the model's context window").
			Fix("Use a model with a larger window and set SELF_DEV_WINDOW_TOKENS, or lower SELF_DEV_CONTEXT_TOKENS.")
	}
	build := func(dropped, shortened int) request {
		r := request{instructions: instructions, messages: []message{{text: c.Task}}}
		if dropped > 0 {
			r.messages[0].text += fmt.Sprintf("\n\n[Your first %d steps are left out. The diff tool shows your work so far.]", dropped)
		}
		for i := dropped; i < len(c.Turns); i++ {
			said := shorten(c.Turns[i].Said, room/2)
			observed := shorten(c.Turns[i].Observed, room-len(said))
			if i < shortened {
				said, observed = shorten(said, briefBytes), shorten(observed, briefBytes)
			}
			// The APIs reject an empty message.
			r.messages = append(r.messages,
				message{text: cmp.Or(strings.TrimSpace(said), "(nothing)"), phase: c.Turns[i].Phase}, message{text: cmp.Or(observed, "(nothing)")})
		}
		return r
	}
	newest := max(len(c.Turns)-1, 0)
	older := func(turns int) int {
		if turns+2*stride <= newest {
			return turns + stride
		}
		return turns + 1
	}
	for dropped, shortened := 0, 0; ; {
		r := build(dropped, shortened)
		switch {
		case r.tokens() <= limit || dropped == newest:
			return r, nil
		case shortened == newest || (shortened-dropped)*2*briefBytes > room/3:
			dropped = min(older(dropped), shortened)
		default:
			shortened = older(shortened)
		}
	}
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
