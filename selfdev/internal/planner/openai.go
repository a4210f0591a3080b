//go:build !nomodels

package planner

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
)

// newResponses speaks OpenAI's Responses API.
func newResponses(o Options) func(context.Context, request) (response, error) {
	service := responses.NewResponseService(openaiOptions(o)...)
	return func(ctx context.Context, r request) (response, error) {
		input := responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage(r.instructions, responses.EasyInputMessageRoleDeveloper)}
		roles := [2]responses.EasyInputMessageRole{responses.EasyInputMessageRoleUser, responses.EasyInputMessageRoleAssistant}
		for i, m := range r.messages {
			item := responses.ResponseInputItemParamOfMessage(m.text, roles[i%2])
			item.OfMessage.Phase = responses.EasyInputMessagePhase(m.phase)
			input = append(input, item)
		}
		var raw *http.Response
		reply, err := service.New(ctx, responses.ResponseNewParams{
			Model:           cmp.Or(o.Model, shared.ChatModelGPT5_5),
			Input:           responses.ResponseNewParamsInputUnion{OfInputItemList: input},
			Store:           openai.Bool(false),
			MaxOutputTokens: openai.Int(int64(r.maxOutput)),
			Text: responses.ResponseTextConfigParam{Format: responses.ResponseFormatTextConfigUnionParam{
				OfJSONSchema: &responses.ResponseFormatTextJSONSchemaConfigParam{Name: actionName, Schema: actionSchema(), Strict: openai.Bool(true)},
			}},
		}, option.WithResponseInto(&raw))
		if err != nil {
			return response{}, openaiFailure(raw, err)
		}
		if reply.Error.Message != "" {
			return response{}, unanswered(errors.New(reply.Error.Message))
		}
		return readResponse(reply), nil
	}
}

// readResponse passes over commentary, which can hold a draft of the action.
func readResponse(reply *responses.Response) response {
	answer := response{
		usage:   Usage{int(reply.Usage.InputTokens), int(reply.Usage.OutputTokens)},
		refused: reply.IncompleteDetails.Reason == "content_filter", truncated: reply.Status == responses.ResponseStatusIncomplete,
	}
	for _, item := range reply.Output {
		for _, part := range item.Content {
			switch {
			case part.Type == "refusal":
				answer.text, answer.refused = part.Refusal, true
			case part.Type == "output_text" && item.Phase != responses.ResponseOutputMessagePhaseCommentary:
				answer.text += part.Text
				answer.phase = string(item.Phase)
			}
		}
	}
	return answer
}

// newChat speaks Chat Completions, in the older spelling (system, max_tokens) that every local server knows.
func newChat(o Options) func(context.Context, request) (response, error) {
	service := openai.NewChatCompletionService(openaiOptions(o)...)
	return func(ctx context.Context, r request) (response, error) {
		messages := []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(r.instructions)}
		roles := [2]func(string) openai.ChatCompletionMessageParamUnion{openai.UserMessage[string], openai.AssistantMessage[string]}
		for i, m := range r.messages {
			messages = append(messages, roles[i%2](m.text))
		}
		var raw *http.Response
		reply, err := service.New(ctx, openai.ChatCompletionNewParams{
			Model: o.Model, Messages: messages, MaxTokens: openai.Int(int64(r.maxOutput)),
			ResponseFormat: openai.ChatCompletionNewParamsResponseFormatUnion{OfJSONSchema: &shared.ResponseFormatJSONSchemaParam{
				JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: actionName, Schema: actionSchema(), Strict: openai.Bool(true)},
			}},
		}, option.WithResponseInto(&raw))
		if err != nil {
			return response{}, openaiFailure(raw, err)
		}
		answer := response{usage: Usage{int(reply.Usage.PromptTokens), int(reply.Usage.CompletionTokens)}}
		if len(reply.Choices) > 0 {
			choice := reply.Choices[0]
			answer.text = cmp.Or(choice.Message.Refusal, choice.Message.Content)
			answer.refused = choice.Message.Refusal != "" || choice.FinishReason == "content_filter"
			answer.truncated = choice.FinishReason == "length"
		}
		return answer, nil
	}
}

func openaiOptions(o Options) []option.RequestOption {
	address := option.WithEnvironmentProduction()
	if o.BaseURL != "" {
		address = option.WithBaseURL(o.BaseURL)
	}
	return []option.RequestOption{address, option.WithAPIKey(o.Key), option.WithMaxRetries(retries), option.WithRequestTimeout(requestTime)}
}

// openaiFailure reads the response itself: the SDK's error fits only OpenAI's own shape of one.
func openaiFailure(raw *http.Response, err error) error {
	if raw == nil || raw.StatusCode < http.StatusBadRequest {
		return unanswered(err)
	}
	body, _ := io.ReadAll(raw.Body) // The SDK has it in memory.
	return rejected(raw.StatusCode, string(body))
}
