// Scripted-agent stands in for a model in the demo and the tests. It understands
// nothing: it makes the calls on its command line, in order, whatever the task says.
//
//	SELF_DEV_AGENT_COMMAND='scripted-agent edit_file path=main.go old=Hello new=Hi run_tests'
//
// A word with "=" is an argument of the tool before it: name=text is a string, and name:=JSON any value,
// as in args:={"name":"X"}. It exits 1 if a call failed. With -v first, it prints each result.
// What the gateway adds to a result, such as a reminder of the budgets, goes to stderr.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	fmt.Println("This is the work of a scripted agent, not a model: it made a fixed list of calls.")
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, words []string) error {
	address := os.Getenv("FLEET_MCP_URL")
	if address == "" {
		return errors.New("FLEET_MCP_URL is not set: this program is for SELF_DEV_AGENT_COMMAND")
	}
	transport := &mcp.StreamableClientTransport{Endpoint: address, HTTPClient: &http.Client{Transport: bearer(os.Getenv("FLEET_MCP_TOKEN"))}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "scripted-agent"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	results := io.Discard
	if len(words) > 0 && words[0] == "-v" {
		results, words = os.Stdout, words[1:]
	}
	calls, err := parse(words)
	if err != nil {
		return err
	}
	var failures []error
	for _, params := range calls {
		said, err := call(ctx, session, params)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", params.Name, err))
		}
		fmt.Fprintln(results, said)
	}
	return errors.Join(failures...)
}

func parse(words []string) (calls []*mcp.CallToolParams, err error) {
	for len(words) > 0 {
		tool, arguments := words[0], make(map[string]json.RawMessage)
		for words = words[1:]; len(words) > 0 && strings.Contains(words[0], "="); words = words[1:] {
			name, value, _ := strings.Cut(words[0], "=")
			name, isJSON := strings.CutSuffix(name, ":")
			switch {
			case !isJSON:
				arguments[name], _ = json.Marshal(value) // It is a string.
			case json.Valid([]byte(value)):
				arguments[name] = json.RawMessage(value)
			default:
				return nil, fmt.Errorf("the argument %s of %s is not JSON: %s", name, tool, value)
			}
		}
		calls = append(calls, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	}
	return calls, nil
}

func call(ctx context.Context, session *mcp.ClientSession, params *mcp.CallToolParams) (said string, err error) {
	result, err := session.CallTool(ctx, params)
	if err != nil {
		return "", err
	}
	for i, content := range result.Content {
		text, ok := content.(*mcp.TextContent)
		if ok && i == 0 {
			said = text.Text
		} else if ok {
			fmt.Fprintln(os.Stderr, text.Text)
		}
	}
	if result.IsError {
		return "", errors.New(said)
	}
	var slow struct {
		StillRunning bool   `json:"still_running"`
		ResultID     string `json:"result_id"`
	}
	if json.Unmarshal([]byte(said), &slow) == nil && slow.StillRunning {
		return call(ctx, session, &mcp.CallToolParams{Name: "fleet_result", Arguments: map[string]string{"id": slow.ResultID}})
	}
	return said, nil
}

type bearer string

func (token bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(request)
}
