// Package planner asks a model what to do next. It causes no side effect: the
// answer is an [Action], which the caller may put to a gateway.
package planner

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// The APIs that a planner can speak.
const (
	OpenAI     = "openai"
	OpenAIChat = "openai-chat"
	Anthropic  = "anthropic"
)

// The codes of what a model can get wrong. After Unusable it can be asked again.
const (
	Unusable fault.Code = "unusable_reply"
	Declined fault.Code = "model_refused"
)

const (
	// The SDKs back off to 8 seconds, or as the server asks, so this rides out about a minute.
	retries = 9
	// minOutput is the smallest reply that is worth asking for.
	minOutput = 256
	maxOutput = 16_000
	minWindow = 4000
)

// errTooLong is a server's answer that the request does not fit the model.
var errTooLong = errors.New("the request does not fit the model's context window")

// Options choose a model. Nothing is read from the environment.
type Options struct {
	API, Model, Key, BaseURL string
	// WindowTokens bounds one request with its reply. Zero is the API's default.
	WindowTokens int
}

// Usage counts tokens as the server reports them, or by their bytes if it does not.
type Usage struct{ Input, Output int }

// Reply is one answer of the model. Turn and Usage hold even when it was of no use.
type Reply struct {
	Action Action
	// Turn is what to remember of it, once Observed is filled in.
	Turn  Turn
	Usage Usage
}

// Planner is one model. It is not safe for concurrent use.
type Planner struct {
	send   func(context.Context, request) (response, error)
	window int
}

// request and response are what the APIs have in common. Messages alternate, the user's first and last.
type request struct {
	instructions string
	messages     []message
	maxOutput    int
}

type message struct{ text, phase string }

type response struct {
	text, phase        string
	usage              Usage
	refused, truncated bool
	// invalid is the server's report that the text does not fit the schema, and must not be used.
	invalid bool
}

// New checks the options, and uses no network.
func New(o Options) (*Planner, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	switch o.API {
	case OpenAI:
		return &Planner{newResponses(o), cmp.Or(o.WindowTokens, 128_000)}, nil
	case OpenAIChat:
		return &Planner{newChat(o), cmp.Or(o.WindowTokens, 32_000)}, nil
	case Anthropic:
		return &Planner{newMessages(o), cmp.Or(o.WindowTokens, 128_000)}, nil
	}
	return nil, fault.New(fault.BadSettings, "SELF_DEV_PLANNER is %q", o.API).
		Fix("Set it to openai, openai-chat, anthropic, claude, codex or command.")
}

func (o Options) check() error {
	address, err := url.Parse(o.BaseURL)
	switch {
	case o.BaseURL != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return fault.New(fault.BadSettings, "SELF_DEV_BASE_URL is not an http or https address").Fix("For Ollama it is http://127.0.0.1:11434/v1.")
	case o.WindowTokens != 0 && o.WindowTokens < minWindow:
		return fault.New(fault.BadSettings, "SELF_DEV_WINDOW_TOKENS is %d", o.WindowTokens).Fix("Give the model's context window, %d at least.", minWindow)
	case o.API == OpenAIChat && (o.Model == "" || o.BaseURL == ""):
		return fault.New(fault.BadSettings, "the planner openai-chat needs SELF_DEV_MODEL and SELF_DEV_BASE_URL").
			Fix("Name the model and its server. For Ollama that is http://127.0.0.1:11434/v1.")
	case o.API == OpenAI && o.Key == "" && o.BaseURL == "":
		return fault.New(fault.BadSettings, "the planner openai needs OPENAI_API_KEY").Fix("Put it in the settings file: a timer has no shell environment.")
	case o.API == Anthropic && o.Key == "" && o.BaseURL == "":
		return fault.New(fault.BadSettings, "the planner anthropic needs ANTHROPIC_API_KEY").Fix("Put it in the settings file: a timer has no shell environment.")
	}
	return nil
}

// Next asks for the next action. It fails with [gateway.OverBudget], unasked, if tokensLeft would not cover the request.
func (p *Planner) Next(ctx context.Context, c Conversation, tokensLeft int) (Reply, error) {
	for {
		output := min(maxOutput, p.window/4)
		r, err := c.fit(p.window - output)
		if err != nil {
			return Reply{}, err
		}
		input := r.tokens()
		r.maxOutput = min(output, tokensLeft-input)
		if r.maxOutput < minOutput {
			return Reply{}, fault.New(gateway.OverBudget, "the budget of tokens is spent: %d are left, and the next step needs about %d", max(tokensLeft, 0), input+minOutput)
		}
		answer, err := p.send(ctx, r)
		switch {
		case ctx.Err() != nil:
			return Reply{}, context.Cause(ctx)
		case errors.Is(err, errTooLong):
			p.window = min(p.window, input+output) * 2 / 3
		case err != nil:
			return Reply{}, err
		default:
			if answer.usage == (Usage{}) {
				answer.usage = Usage{input, Tokens(answer.text)}
			}
			return answer.read(c.Tools)
		}
	}
}

func (r response) read(tools []gateway.Tool) (reply Reply, err error) {
	reply = Reply{Turn: Turn{Said: r.text, Phase: r.phase}, Usage: r.usage}
	switch {
	case r.refused:
		err = fault.New(Declined, "the model refused: %s", cmp.Or(shorten(r.text, 500), "it gave no reason")).Fix("Reword the request, or choose another model.")
	case r.invalid:
		reply.Turn = Turn{}
		err = fault.New(Unusable, "the reply did not fit the schema, and was discarded").Fix("%s", replyRules)
	case r.truncated:
		err = fault.New(Unusable, "the reply was cut off at the limit of its length").Fix("Make the change in smaller edits.")
	default:
		reply.Action, err = parseAction(r.text, tools)
	}
	return reply, err
}

// requestTime bounds one try. A local model on a small machine can take this long.
const requestTime = 15 * time.Minute

// tooLong matches how OpenAI, Anthropic, llama.cpp and vLLM say it.
var tooLong = lazyregexp.New(`(?i)context[ _](?:length|window|size|limit)|prompt is too long`)

// unpaid matches how Anthropic and OpenAI say that a spend limit is reached or no credit is left, which comes as a 400 or a 429.
var unpaid = lazyregexp.New(`(?i)usage limit|spend(?:ing)?[ _]limit|credit balance|insufficient_quota|billing_`)

// rejected explains an HTTP error that is left when the SDK has stopped retrying.
func rejected(status int, body string) error {
	if status == http.StatusRequestEntityTooLarge || status == http.StatusBadRequest && tooLong.MatchString(body) {
		return errTooLong
	}
	code, hint := fault.BadSettings, "Check SELF_DEV_MODEL and SELF_DEV_BASE_URL. The model must support structured outputs."
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		hint = "Check the API key in this machine's settings."
	case status == http.StatusNotFound:
		hint = "Check SELF_DEV_MODEL, and SELF_DEV_BASE_URL, which for most servers ends in /v1."
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		code, hint = fault.Unreachable, "Check the account's limits and the service's status, then resume the task."
	}
	if status == http.StatusPaymentRequired || unpaid.MatchString(body) {
		hint = "Check the billing and the spend limits of the model's account, then resume the task."
	}
	return fault.New(code, "the model's server answered %d: %s", status, shorten(body, 600)).Fix("%s", hint)
}

func unanswered(err error) error {
	return fault.New(fault.Unreachable, "the model's server gave no answer that can be read: %w", err).
		Fix("Check the network and SELF_DEV_BASE_URL, then resume the task.")
}
