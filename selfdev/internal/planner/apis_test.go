package planner_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

const key = "test-key-0123456789"

// api is how one maker's server reads and answers. A new planner joins the suite by adding one.
type api struct {
	name, base, path string
	// read checks what only this API has, and gives what they all have.
	read func(body wire) (asked, bool)
	// The answers, with %s for a JSON string.
	said, refused, truncated string
	tooLong                  string
}

// wire has the members of all three kinds of request.
type wire struct {
	Model           string
	Store           *bool
	MaxOutputTokens int `json:"max_output_tokens"`
	MaxTokens       int `json:"max_tokens"`
	Input, Messages []struct {
		Role    string
		Phase   string
		Content json.RawMessage
	}
	System         []struct{ Text string }
	Text           struct{ Format format }
	OutputConfig   struct{ Format format } `json:"output_config"`
	ResponseFormat struct {
		Type   string
		Format format `json:"json_schema"`
	} `json:"response_format"`
}

type format struct {
	Type, Name string
	Strict     bool
	Schema     schema
}

type schema struct {
	Type                 string
	Properties           map[string]schema
	Required             []string
	AdditionalProperties *bool
	Items                *schema
}

// strict reports whether every object is closed and requires all its properties, as the APIs demand.
func (s schema) strict() bool {
	for name, property := range s.Properties {
		if !slices.Contains(s.Required, name) || !property.strict() {
			return false
		}
	}
	closed := s.AdditionalProperties != nil && !*s.AdditionalProperties
	return s.Type != "" && (s.Type != "object" || closed) && (s.Items == nil || s.Items.strict())
}

type asked struct {
	instructions string
	messages     []string
	maxOutput    int
}

// phased marks the text of a message that has a phase.
func phased(phase, text string) string {
	if phase == "" {
		return text
	}
	return phase + ": " + text
}

// dialogue gives the texts, if their roles are lead and then alternate from user to user.
func (w wire) dialogue(lead ...string) (texts []string, ok bool) {
	for i, message := range slices.Concat(w.Input, w.Messages) {
		var text string
		var blocks []struct{ Text string }
		if json.Unmarshal(message.Content, &text) != nil && json.Unmarshal(message.Content, &blocks) == nil {
			text = blocks[0].Text
		}
		if i == len(lead) {
			lead = append(lead, map[bool]string{false: "user", true: "assistant"}[i > 0 && lead[i-1] == "user"])
		}
		texts = append(texts, phased(message.Phase, text))
		if message.Role != lead[i] || text == "" {
			return texts, false
		}
	}
	return texts, lead[len(lead)-1] == "user"
}

var apis = []api{{
	name: planner.OpenAI, base: "/v1", path: "/v1/responses",
	read: func(w wire) (asked, bool) {
		texts, ok := w.dialogue("developer")
		f := w.Text.Format
		return asked{texts[0], texts[1:], w.MaxOutputTokens},
			ok && w.Store != nil && !*w.Store && f.Type == "json_schema" && f.Name != "" && f.Strict && f.Schema.strict()
	},
	said: `{"status": "completed", "usage": {"input_tokens": 70, "output_tokens": 5}, "output": [{"type": "reasoning", "summary": []},
		{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": %s}]}]}`,
	refused: `{"status": "completed", "usage": {"input_tokens": 70, "output_tokens": 5},
		"output": [{"type": "message", "content": [{"type": "refusal", "refusal": %s}]}]}`,
	truncated: `{"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "usage": {"input_tokens": 70, "output_tokens": 5},
		"output": [{"type": "message", "content": [{"type": "output_text", "text": %s}]}]}`,
	tooLong: `{"error": {"message": "Too much input.", "code": "context_length_exceeded"}}`,
}, {
	name: planner.OpenAIChat, base: "/v1/", path: "/v1/chat/completions",
	read: func(w wire) (asked, bool) {
		texts, ok := w.dialogue("system")
		f := w.ResponseFormat.Format
		return asked{texts[0], texts[1:], w.MaxTokens}, ok && w.ResponseFormat.Type == "json_schema" && f.Name != "" && f.Strict && f.Schema.strict()
	},
	said:      `{"usage": {"prompt_tokens": 70, "completion_tokens": 5}, "choices": [{"finish_reason": "stop", "message": {"content": %s}}]}`,
	refused:   `{"usage": {"prompt_tokens": 70, "completion_tokens": 5}, "choices": [{"finish_reason": "stop", "message": {"content": null, "refusal": %s}}]}`,
	truncated: `{"usage": {"prompt_tokens": 70, "completion_tokens": 5}, "choices": [{"finish_reason": "length", "message": {"content": %s}}]}`,
	tooLong:   `{"error": {"code": 400, "message": "the request exceeds the available context size"}}`,
}, {
	name: planner.Anthropic, path: "/v1/messages",
	read: func(w wire) (asked, bool) {
		texts, ok := w.dialogue()
		f := w.OutputConfig.Format
		return asked{w.System[0].Text, texts, w.MaxTokens}, ok && f.Type == "json_schema" && f.Schema.strict()
	},
	said: `{"stop_reason": "end_turn", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": %s}],
		"usage": {"input_tokens": 10, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 20, "output_tokens": 5}}`,
	refused:   `{"stop_reason": "refusal", "usage": {"input_tokens": 70, "output_tokens": 5}, "content": [{"type": "text", "text": %s}]}`,
	truncated: `{"stop_reason": "max_tokens", "usage": {"input_tokens": 70, "output_tokens": 5}, "content": [{"type": "text", "text": %s}]}`,
	tooLong:   `{"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}`,
}}

type answer struct {
	status int
	body   string
}

func ok(shape, text string) answer {
	quoted, _ := json.Marshal(text)
	return answer{http.StatusOK, fmt.Sprintf(shape, quoted)}
}

// serve gives a planner whose server gives these answers, repeating the last, and what that server was asked.
func (a api) serve(t *testing.T, window int, answers ...answer) (*planner.Planner, func() []asked) {
	t.Helper()
	var mu sync.Mutex
	var all []asked
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		data, _ := io.ReadAll(r.Body)
		var body wire
		err := json.Unmarshal(data, &body)
		request, wellFormed := a.read(body)
		if err != nil || !wellFormed || body.Model != "the-model" || request.maxOutput <= 0 ||
			r.Method != http.MethodPost || r.URL.Path != a.path || r.Header.Get("Authorization") != "Bearer "+key {
			t.Errorf("%s %s, with %v: %.300s", r.Method, r.URL, err, data)
		}
		if strings.Contains(fmt.Sprint(r.Header), "ambient") {
			t.Errorf("the environment reached the request: %v", r.Header)
		}
		next := answers[min(len(all), len(answers)-1)]
		all = append(all, request)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(next.status)
		fmt.Fprint(w, next.body)
	}))
	t.Cleanup(server.Close)
	p, err := planner.New(planner.Options{API: a.name, Model: "the-model", Key: key, BaseURL: server.URL + a.base, WindowTokens: window})
	if err != nil {
		t.Fatal(err)
	}
	return p, func() []asked {
		mu.Lock()
		defer mu.Unlock()
		return all
	}
}

func onEveryAPI(t *testing.T, test func(*testing.T, api)) {
	for _, a := range apis {
		t.Run(a.name, func(t *testing.T) { test(t, a) })
	}
}
