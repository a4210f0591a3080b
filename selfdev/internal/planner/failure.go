package planner

import (
	"net/http"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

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
