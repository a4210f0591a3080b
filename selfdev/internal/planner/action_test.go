package planner_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

func TestValuesThatAreNotText(t *testing.T) {
	type arguments struct {
		Text  *string                     `json:"text"`
		Edits []struct{ Old, New string } `json:"edits"`
		Args  map[string]string           `json:"args"`
	}
	c := conversation()
	c.Tools = []gateway.Tool{gateway.Typed(gateway.Tool{Name: "change"}, func(context.Context, arguments) (bool, error) { return true, nil })}
	onEveryAPI(t, func(t *testing.T, a api) {
		next := func(name, value string) (string, error) {
			p, _ := a.serve(t, 0, ok(a.said, fmt.Sprintf(`{"action": "call", "tool": "change", "arguments": [{"name": %q, "value": %q}]}`, name, value)))
			reply, err := p.Next(t.Context(), c, plenty)
			return string(reply.Action.Arguments), err
		}
		for _, given := range [][3]string{
			{"edits", ` [{"old": "a\n", "new": "\"b\""}]`, `{"edits":[{"old":"a\n","new":"\"b\""}]}`},
			{"args", `{"name": "12"}`, `{"args":{"name":"12"}}`},
			{"args", "", `{}`},
			{"args", "name=12", `{"args":"name=12"}`},
			{"text", "", `{"text":""}`},
			{"text", " [1, ", `{"text":" [1, "}`},
			{"unknown", "", `{"unknown":""}`},
		} {
			got, err := next(given[0], given[1])
			testkit.Must(t, err)
			testkit.Equal(t, got, given[2])
		}
		if _, err := next("edits", "[{\"old\": \"a\n\"}]"); !fault.Is(err, planner.Unusable) {
			t.Errorf("a list that is not JSON gave %v", err)
		}
	})
}
