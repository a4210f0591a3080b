//go:build !nomodels

package planner

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

// newMessages speaks Anthropic's Messages API.
func newMessages(o Options) func(context.Context, request) (response, error) {
	address := option.WithEnvironmentProduction()
	if o.BaseURL != "" {
		address = option.WithBaseURL(strings.TrimSuffix(strings.TrimRight(o.BaseURL, "/"), "/v1")) // The SDK adds it, unlike OpenAI's.
	}
	service := anthropic.NewMessageService(address, option.WithAPIKey(o.Key), option.WithMaxRetries(retries), option.WithRequestTimeout(requestTime))
	return func(ctx context.Context, r request) (response, error) {
		var messages []anthropic.MessageParam
		roles := [2]func(...anthropic.ContentBlockParamUnion) anthropic.MessageParam{anthropic.NewUserMessage, anthropic.NewAssistantMessage}
		for i, m := range r.messages {
			messages = append(messages, roles[i%2](anthropic.NewTextBlock(m.text)))
		}
		reply, err := service.New(ctx, anthropic.MessageNewParams{
			Model: cmp.Or(o.Model, anthropic.ModelClaudeSonnet5_6), MaxTokens: int64(r.maxOutput),
			System: []anthropic.TextBlockParam{{Text: r.instructions}}, Messages: messages,
			CacheControl: anthropic.NewCacheControlEphemeralParam(),
			OutputConfig: anthropic.OutputConfigParam{Format: anthropic.JSONOutputFormatParam{Schema: actionSchema()}},
		})
		if failure, ok := errors.AsType[*anthropic.Error](err); ok {
			return response{}, rejected(failure.StatusCode, failure.RawJSON())
		}
		if err != nil {
			return response{}, unanswered(err)
		}
		used := reply.Usage
		answer := response{
			usage:     Usage{int(used.InputTokens + used.CacheCreationInputTokens + used.CacheReadInputTokens), int(used.OutputTokens)},
			refused:   reply.StopReason == anthropic.StopReasonRefusal,
			invalid:   reply.StopReason == anthropic.StopReasonSchemaEnforcementFailed,
			truncated: reply.StopReason == anthropic.StopReasonMaxTokens || reply.StopReason == anthropic.StopReasonModelContextWindowExceeded,
		}
		for _, block := range reply.Content {
			answer.text += block.Text
		}
		return answer, nil
	}
}
