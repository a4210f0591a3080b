package gateway

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

const maxAuditedArguments = 16

// audited runs a call, masks what comes of it and records it.
func (g *Gateway) audited(tool string, arguments json.RawMessage, call func() (Result, error)) (Result, error) {
	began := time.Now()
	var result Result
	log, err := audit.Open(g.options.AuditFile)
	if err == nil {
		defer log.Close()
		err = func() (err error) {
			defer fault.Recover(&err)
			result, err = call()
			return err
		}()
	}
	entry := g.describe(began, tool, arguments, result, err)
	if log != nil {
		if failure := audit.Append(log, entry); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s ended as %s, but the audit log cannot be written: %w", entry.Tool, entry.Outcome, failure))
		}
	}
	if g.options.Observe != nil {
		g.options.Observe(entry)
	}
	if err != nil {
		return Result{}, g.maskError(err)
	}
	return g.maskResult(result), nil
}

// describe makes the audit entry of a call.
func (g *Gateway) describe(began time.Time, tool string, arguments json.RawMessage, result Result, err error) audit.Entry {
	scanner := secrets.New(g.options.Secrets)
	safe := func(text string, limit int) string {
		return plaintext.Line(brief(scanner.Mask(text), limit))
	}
	entry := audit.Entry{
		Time: began.UTC(), Actor: safe(g.options.Actor, maxNameBytes), Tool: safe(tool, maxNameBytes),
		Outcome: audit.OK, Message: safe(result.Summary, 500), Milliseconds: time.Since(began).Milliseconds(),
	}
	if g.options.Task != nil {
		entry.Task = g.options.Task()
	}
	if err != nil {
		failure := fault.From(err)
		entry.Outcome, entry.Code, entry.Message = outcomeOf(failure.Code), failure.Code, safe(failure.Message, 500)
		entry.ProtectedPath = safe(protected.PathIn(err), 200)
		entry.Protected = entry.ProtectedPath != ""
	}
	var values map[string]json.RawMessage
	if len(arguments) > maxArgumentBytes || json.Unmarshal(arguments, &values) != nil {
		return entry // The message says what was wrong with them.
	}
	entry.Arguments = make(map[string]string)
	for _, name := range slices.Sorted(maps.Keys(values))[:min(len(values), maxAuditedArguments)] {
		text := string(values[name])
		_ = json.Unmarshal(values[name], &text) // Anything but a string stays JSON.
		entry.Arguments[safe(name, maxNameBytes)] = safe(text, 200)
	}
	return entry
}

func outcomeOf(code fault.Code) audit.Outcome {
	switch code {
	case NotPermitted, Repeated, OverBudget, fault.Refused, fault.BadInput, fault.TooLarge, fault.HoldsSecret:
		return audit.Refused
	}
	return audit.Failed
}

// brief gives a long text as its beginning, size and hash.
func brief(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s… (%d bytes, sha256 %x)", plaintext.Cut(text, limit), len(text), sum[:8])
}

func (g *Gateway) maskError(err error) error {
	failure := fault.From(err)
	failure.Message = secrets.Mask(failure.Message, g.options.Secrets)
	failure.Hint = secrets.Mask(failure.Hint, g.options.Secrets)
	return failure
}

// maskResult hides this machine's own values only. What merely looks like a token, such as a
// test's fixture, stays: an agent that wrote the file back would otherwise damage it.
func (g *Gateway) maskResult(result Result) Result {
	scanner := secrets.New(g.options.Secrets)
	result.Text, result.Summary = scanner.MaskOwn(result.Text), scanner.MaskOwn(result.Summary)
	if data := scanner.MaskOwn(string(result.Data)); data != string(result.Data) {
		result.Data = json.RawMessage(data)
		if !json.Valid(result.Data) {
			result.Data = nil // The value stood there as a number.
		}
	}
	return result
}
