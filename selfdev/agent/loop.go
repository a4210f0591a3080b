package agent

import (
	"context"
	"encoding/json"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

// loop is the built-in agent: plan, act, observe.
type loop struct{ model *planner.Planner }

func (l loop) drive(ctx context.Context, r *run, brief string) error {
	feedback, ended, err := r.pendingClaim(ctx)
	if feedback != "" {
		r.remember(planner.Turn{Observed: feedback})
	}
	// It is worded once, because a server caches the beginning of the conversation.
	brief += r.budgets().section()
	for !ended {
		r.remind()
		ended, err = l.step(ctx, r, brief)
	}
	return err
}

// step asks for one action, puts it to the gateway or the gate, and remembers what came of it.
func (l loop) step(ctx context.Context, r *run, brief string) (ended bool, err error) {
	r.meter.step()
	if ctx.Err() != nil {
		return true, context.Cause(ctx)
	}
	state, g := r.meter.read(), r.task.Gateway()
	reply, err := l.model.Next(ctx, planner.Conversation{Policy: policy, Tools: g.Tools(), Task: brief, Turns: state.Turns}, r.meter.tokensLeft(state.Spent))
	r.meter.use(reply.Usage)
	action, turn := reply.Action, reply.Turn
	if err == nil {
		event.Tell(ctx, "plan", "%s: %s", action.Kind, plaintext.Line(r.safe(action.Note, 300)))
	}
	switch {
	case fault.Is(err, planner.Unusable):
		event.Tell(ctx, "plan", "failed: %v", err)
		r.meter.outcome(err)
		turn.Observed = explain(err)
	case fault.Is(err, gateway.OverBudget):
		return true, overBudget("SELF_DEV_MAX_TOKENS", "%w", err)
	case err != nil:
		return true, err
	case action.Kind == planner.GiveUp:
		arguments, _ := json.Marshal(giveUpArguments{action.Note}) // It holds only a string.
		turn.Observed = r.call(ctx, giveUpName, arguments)
	case action.Kind == planner.Finish:
		turn.Observed, err = r.claim(ctx, action.Note)
		if turn.Observed == "" {
			return true, err
		}
	default:
		turn.Observed = r.call(ctx, action.Tool, action.Arguments)
	}
	if cutOff := ctx.Err() != nil && turn.Observed == ""; !cutOff {
		r.remember(turn)
	}
	return ctx.Err() != nil, context.Cause(ctx)
}

// call puts a call to the gateway, and gives what the model is told of it.
func (r *run) call(ctx context.Context, tool string, arguments json.RawMessage) string {
	result, err := r.task.Gateway().Call(ctx, tool, arguments)
	if ctx.Err() != nil {
		return ""
	}
	if err != nil {
		result.Text = explain(err)
	}
	if warning := r.judge(tool, arguments, result.Text, err); warning != "" {
		return result.Text + "\n\n" + warning
	}
	return result.Text
}

// remind adds what is left of the budgets to the newest turn, if one is low.
func (r *run) remind() {
	if reminder := r.budgets().reminder(); reminder != "" && len(r.meter.read().Turns) > 0 {
		r.meter.change(func(p *progress) { p.Turns[len(p.Turns)-1].Reminder = reminder })
	}
}

func (r *run) remember(turn planner.Turn) {
	r.meter.change(func(p *progress) { p.Turns = append(p.Turns, turn) })
}
