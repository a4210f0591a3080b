package planner_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev/index"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

const (
	plenty = 1 << 30
	finish = `{"note": "Done.", "action": "finish", "tool": "", "arguments": []}`
)

func conversation(turns ...planner.Turn) planner.Conversation {
	type arguments struct {
		Text  string   `json:"text"`
		Count int      `json:"count"`
		Names []string `json:"names"`
	}
	tool := gateway.Typed(gateway.Tool{Name: "note", Description: "Keeps a note."}, func(context.Context, arguments) (bool, error) { return true, nil })
	return planner.Conversation{Policy: "The policy.", Tools: []gateway.Tool{tool}, Task: "The task.", Turns: turns}
}

func TestAsksForAnAction(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
		t.Setenv(name, "ambient")
	}
	onEveryAPI(t, func(t *testing.T, a api) {
		p, requests := a.serve(t, 0, ok(a.said, `{"note": "Why.", "action": "call", "tool": "note", "arguments":
			[{"name": "text", "value": "12"}, {"name": "count", "value": "12"}, {"name": "names", "value": "[\"a\"]"}]}`))
		reply, err := p.Next(t.Context(), conversation(planner.Turn{Said: "Said.", Observed: "Observed."}, planner.Turn{}), plenty)
		if err != nil {
			t.Fatal(err)
		}
		if got := reply.Action; got.Kind != planner.Call || got.Tool != "note" || got.Note != "Why." || string(got.Arguments) != `{"count":12,"names":["a"],"text":"12"}` {
			t.Errorf("the action is %s", got)
		}
		if reply.Usage != (planner.Usage{Input: 70, Output: 5}) {
			t.Errorf("the usage is %+v", reply.Usage)
		}
		r := requests()[0]
		if !strings.HasPrefix(r.instructions, "The policy.") || !strings.Contains(r.instructions, "note: Keeps a note.") || strings.Contains(r.instructions, "The task.") ||
			!slices.Equal(r.messages, []string{"The task.", "Said.", "Observed.", "(nothing)", "(nothing)"}) {
			t.Errorf("it asked %+v", r)
		}
	})
}

func TestAnAddressThatEndsInV1ServesEveryAPI(t *testing.T) {
	onEveryAPI(t, func(t *testing.T, a api) {
		a.base = "/v1/"
		p, _ := a.serve(t, 0, ok(a.said, finish))
		if reply, err := p.Next(t.Context(), conversation(), plenty); err != nil || reply.Action.Kind != planner.Finish {
			t.Errorf("got %+v and %v", reply, err)
		}
	})
}

func TestWhatGoesWrong(t *testing.T) {
	onEveryAPI(t, func(t *testing.T, a api) {
		failure := func(status int) answer { return answer{status, `{"error": {"message": "the reason"}}`} }
		for name, c := range map[string]struct {
			answers  []answer
			code     fault.Code
			says     string
			requests int
		}{
			"refusal":        {[]answer{ok(a.refused, "I will not.")}, planner.Declined, "I will not.", 1},
			"truncated":      {[]answer{ok(a.truncated, finish)}, planner.Unusable, "cut off", 1},
			"prose":          {[]answer{ok(a.said, "I have done it.")}, planner.Unusable, "not an action", 1},
			"unknown action": {[]answer{ok(a.said, `{"action": "merge"}`)}, planner.Unusable, "not an action", 1},
			"call of none":   {[]answer{ok(a.said, `{"action": "call"}`)}, planner.Unusable, "not an action", 1},
			"fenced":         {[]answer{ok(a.said, "<think>{no}</think>\n```json\n"+finish+"\n```")}, "", "", 1},
			"another case":   {[]answer{ok(a.said, `{"action": "Finish"}`)}, "", "", 1},
			"passing errors": {[]answer{failure(429), failure(500), failure(529), ok(a.said, finish)}, "", "", 4},
			"lasting 429":    {[]answer{failure(429)}, fault.Unreachable, "the reason", 10},
			"lasting 503":    {[]answer{{503, "<html>gone</html>"}}, fault.Unreachable, "gone", 10},
			"wrong key":      {[]answer{failure(401)}, fault.BadSettings, "401", 1},
			"wrong model":    {[]answer{{404, `{"error": "no such model"}`}}, fault.BadSettings, "no such model", 1},
		} {
			p, requests := a.serve(t, 0, c.answers...)
			reply, err := p.Next(t.Context(), conversation(), plenty)
			switch {
			case c.code == "" && (err != nil || reply.Action.Kind != planner.Finish),
				c.code != "" && (!fault.Is(err, c.code) || !strings.Contains(err.Error(), c.says) || reply.Action.Kind != ""):
				t.Errorf("%s gave %+v and %v", name, reply, err)
			case len(requests()) != c.requests:
				t.Errorf("%s took %d requests", name, len(requests()))
			case c.answers[0].status == http.StatusOK && reply.Usage.Input != 70:
				t.Errorf("%s was not counted: %+v", name, reply.Usage)
			}
		}
	})
}

func TestCommentaryIsNotTheAction(t *testing.T) {
	const shape = `{"status": "completed", "output": [
		{"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "{\"action\": \"give_up\"}"}]},
		{"type": "message", "phase": "final_answer", "content": [{"type": "output_text", "text": %s}]}]}`
	p, requests := apis[0].serve(t, 0, ok(shape, finish))
	reply, err := p.Next(t.Context(), conversation(), plenty)
	if err != nil || reply.Action.Kind != planner.Finish {
		t.Fatalf("got %+v and %v", reply, err)
	}
	if _, err := p.Next(t.Context(), conversation(reply.Turn), plenty); err != nil {
		t.Fatal(err)
	}
	if got := requests()[1].messages; !slices.Equal(got, []string{"The task.", "final_answer: " + finish, "(nothing)"}) {
		t.Errorf("it sent back %q", got)
	}
}

func TestAReplyThatFailedItsSchemaIsDiscarded(t *testing.T) {
	a := apis[2]
	p, _ := a.serve(t, 0, ok(strings.Replace(a.said, "end_turn", "schema_enforcement_failed", 1), finish))
	reply, err := p.Next(t.Context(), conversation(), plenty)
	if !fault.Is(err, planner.Unusable) || reply.Action.Kind != "" || reply.Turn.Said != "" || reply.Usage.Input != 70 {
		t.Errorf("got %+v and %v", reply, err)
	}
}

func TestAnUnpaidAccountIsPointedToBilling(t *testing.T) {
	onEveryAPI(t, func(t *testing.T, a api) {
		for _, unpaid := range []answer{
			{402, `{"error": {"message": "Pay."}}`},
			{400, `{"error": {"type": "invalid_request_error", "message": "You have reached your specified workspace API usage limits."}}`},
			{400, `{"error": {"type": "invalid_request_error", "message": "Your credit balance is too low."}}`},
			{429, `{"error": {"code": "insufficient_quota", "message": "None left."}}`},
		} {
			p, _ := a.serve(t, 0, unpaid)
			_, err := p.Next(t.Context(), conversation(), plenty)
			if hint := fault.From(err).Hint; !strings.Contains(hint, "billing") || !strings.Contains(hint, "resume") || strings.Contains(hint, "SELF_DEV_MODEL") {
				t.Errorf("%v gave the hint %q", unpaid, hint)
			}
		}
	})
}

func size(r asked) int {
	return (len(r.instructions)+len(strings.Join(r.messages, "")))/index.BytesPerToken + r.maxOutput
}

func longRun(steps, bytes int) (turns []planner.Turn) {
	for i := range steps {
		turns = append(turns, planner.Turn{Said: fmt.Sprint("step ", i), Observed: strings.Repeat("é", bytes/2) + fmt.Sprint(" end ", i)})
	}
	return turns
}

func TestLongRunStaysInTheWindow(t *testing.T) {
	onEveryAPI(t, func(t *testing.T, a api) {
		const window = 8000
		p, requests := a.serve(t, window, ok(a.said, finish))
		for i, turns := range [][]planner.Turn{longRun(10, 3000), longRun(300, 3000), longRun(300, 100), longRun(2, 1<<20)} {
			if _, err := p.Next(t.Context(), conversation(turns...), plenty); err != nil {
				t.Fatal(err)
			}
			r, last := requests()[i], turns[len(turns)-1]
			newest := r.messages[len(r.messages)-1]
			if size(r) > window || !strings.HasPrefix(r.messages[0], "The task.") || !strings.HasSuffix(newest, fmt.Sprint(" end ", len(turns)-1)) ||
				len(last.Observed) < window && (newest != last.Observed || len(r.messages) < 10) {
				t.Errorf("run %d: %d tokens in %d messages, ending %.100q", i, size(r), len(r.messages), newest)
			}
		}
		huge := conversation()
		huge.Task = strings.Repeat("x", 3*window)
		if _, err := p.Next(t.Context(), huge, plenty); !fault.Is(err, fault.TooLarge) {
			t.Errorf("a task past the window gave %v", err)
		}
	})
}

func TestWindowShrinksWhenTheServerSaysSo(t *testing.T) {
	onEveryAPI(t, func(t *testing.T, a api) {
		full := answer{http.StatusBadRequest, a.tooLong}
		p, requests := a.serve(t, 0, full, ok(a.said, finish))
		if _, err := p.Next(t.Context(), conversation(longRun(30, 3000)...), plenty); err != nil || size(requests()[1]) > size(requests()[0])*3/4 {
			t.Errorf("after %d requests: %v", len(requests()), err)
		}
		p, _ = a.serve(t, 0, full)
		if _, err := p.Next(t.Context(), conversation(), plenty); !fault.Is(err, fault.TooLarge) {
			t.Errorf("a server that takes nothing gave %v", err)
		}
	})
}

func TestTokensLeftCapTheRequest(t *testing.T) {
	onEveryAPI(t, func(t *testing.T, a api) {
		p, requests := a.serve(t, 0, ok(strings.Replace(a.said, `"usage"`, `"other"`, 1), finish))
		if _, err := p.Next(t.Context(), conversation(), 100); !fault.Is(err, gateway.OverBudget) || len(requests()) > 0 {
			t.Errorf("100 tokens gave %v", err)
		}
		reply, err := p.Next(t.Context(), conversation(), 2000)
		if err != nil || size(requests()[0]) > 2000 || reply.Usage.Input == 0 || reply.Usage.Output == 0 {
			t.Errorf("2000 tokens, on a server that counts none, gave %+v and %v", reply, err)
		}
		ctx, cancel := context.WithCancelCause(t.Context())
		stop := errors.New("stop")
		cancel(stop)
		if _, err := p.Next(ctx, conversation(), plenty); !errors.Is(err, stop) {
			t.Errorf("a cancelled request gave %v", err)
		}
	})
}

func TestBadOptions(t *testing.T) {
	for names, options := range map[string]planner.Options{
		"SELF_DEV_PLANNER":       {API: "oracle"},
		"OPENAI_API_KEY":         {API: planner.OpenAI},
		"ANTHROPIC_API_KEY":      {API: planner.Anthropic},
		"SELF_DEV_MODEL":         {API: planner.OpenAIChat},
		"SELF_DEV_BASE_URL":      {API: planner.OpenAI, BaseURL: "localhost:11434"},
		"SELF_DEV_WINDOW_TOKENS": {API: planner.OpenAI, Key: key, WindowTokens: 10},
	} {
		if _, err := planner.New(options); !fault.Is(err, fault.BadSettings) || !strings.Contains(err.Error(), names) {
			described, _ := json.Marshal(options)
			t.Errorf("%s gave %v", described, err)
		}
	}
}
