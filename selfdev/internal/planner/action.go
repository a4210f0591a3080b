package planner

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// Kind is what an action asks for.
type Kind string

// Finish claims that the task is done.
const (
	Call   Kind = "call"
	Finish Kind = "finish"
	GiveUp Kind = "give_up"
)

// Action is what the model wants next.
type Action struct {
	Kind Kind
	// Note is what was found and why a call is made, the description of a finished change, or why the model gives up.
	Note      string
	Tool      string
	Arguments json.RawMessage
}

const actionName = "action"

// actionSchema is within the strict subset of every API, which a tool's own schema need not be.
// So arguments are pairs of text, which also spares source code a second round of escaping.
func actionSchema() map[string]any {
	text := map[string]any{"type": "string"}
	object := func(properties any, names ...string) map[string]any {
		return map[string]any{"type": "object", "properties": properties, "required": names, "additionalProperties": false}
	}
	// A struct keeps the order, and a model writes in that order: its reason comes before its choice.
	return object(struct {
		Note      any `json:"note"`
		Action    any `json:"action"`
		Tool      any `json:"tool"`
		Arguments any `json:"arguments"`
	}{
		text, map[string]any{"type": "string", "enum": []Kind{Call, Finish, GiveUp}}, text,
		map[string]any{"type": "array", "items": object(map[string]any{"name": text, "value": text}, "name", "value")},
	}, "note", "action", "tool", "arguments")
}

const replyRules = `Each reply is one JSON object and nothing else:
{"note": "...", "action": "call", "tool": "read_file", "arguments": [{"name": "path", "value": "main.go"}]}
- "call" runs one tool, and you are shown what came of it. A value is the text itself if the argument is a string, and otherwise JSON in a string, such as "12" or "[{\"old\": \"a\", \"new\": \"b\"}]".
  The note says what the last result taught you, and why you make this call, in up to three sentences. In a long run old results are dropped and your notes are what you keep, so put findings there: paths, lines, causes, and what did not work.
- "finish" says that the task is done. The note describes the change to its reviewer.
- "give_up" says that it cannot be done. The note says why, and what a person should do.
With "finish" and "give_up", tool is "" and arguments is [].`

// statement is an action as the model writes it.
type statement struct {
	Note      string `json:"note"`
	Action    Kind   `json:"action"`
	Tool      string `json:"tool"`
	Arguments []pair `json:"arguments"`
}

type pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func parseStatement(text string) (said statement, ok bool) {
	// Local models put their thoughts, or a code fence, around it.
	if _, rest, found := strings.Cut(text, "</think>"); found && !strings.HasPrefix(strings.TrimSpace(text), "{") {
		text = rest
	}
	err := json.NewDecoder(strings.NewReader(text[max(strings.Index(text, "{"), 0):])).Decode(&said)
	said.Action = Kind(strings.ToLower(string(said.Action))) // Structured outputs do not promise an enum's case.
	return said, err == nil && (said.Action == Finish || said.Action == GiveUp || said.Action == Call && said.Tool != "")
}

func parseAction(text string, tools []gateway.Tool) (Action, error) {
	said, ok := parseStatement(text)
	if !ok {
		return Action{}, fault.New(Unusable, "the reply is not an action").Fix("%s", replyRules)
	}
	var properties map[string]*jsonschema.Schema
	if i := slices.IndexFunc(tools, func(tool gateway.Tool) bool { return tool.Name == said.Tool }); i >= 0 {
		properties = tools[i].Schema.Properties
	}
	arguments := make(map[string]any)
	for _, argument := range said.Arguments {
		schema, value := properties[argument.Name], strings.TrimSpace(argument.Value)
		switch {
		case takesText(schema):
			arguments[argument.Name] = argument.Value
		case json.Valid([]byte(value)):
			arguments[argument.Name] = json.RawMessage(value)
		case schema != nil && value == "":
			// That is how a model leaves out an argument that it has no use for.
		case schema != nil && (value[0] == '[' || value[0] == '{'):
			// The gateway could only say that it is a string, which does not show the mistake.
			return Action{}, fault.New(Unusable, "the value of %s is not JSON: %w", argument.Name, json.Unmarshal([]byte(value), new(json.RawMessage))).
				Fix(`It is JSON inside a JSON string, so escape twice: a line break in one of its strings is \\n, and a quote is \\\".`)
		default:
			arguments[argument.Name] = argument.Value
		}
	}
	encoded, err := json.Marshal(arguments)
	return Action{said.Action, said.Note, said.Tool, encoded}, err
}

func takesText(schema *jsonschema.Schema) bool {
	return schema != nil && (schema.Type == "string" || slices.Contains(schema.Types, "string") ||
		slices.ContainsFunc(slices.Concat(schema.AnyOf, schema.OneOf), takesText))
}
