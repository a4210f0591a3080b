package cmd_test

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func everyTool() []string {
	return []string{"--tools", "mail,deploy,selfdev", "--allow-jobs", "--allow-apply", "--files", "~"}
}

// wantPortable checks a schema by the MCP Inspector's rules: each is an object with one type, or with anyOf.
func wantPortable(t *testing.T, path string, schema any) {
	t.Helper()
	object, _ := schema.(map[string]any)
	branches, _ := object["anyOf"].([]any)
	if _, hasOneType := object["type"].(string); !hasOneType && (object["type"] != nil || len(branches) == 0) {
		t.Errorf("%s is %v", path, schema)
	}
	for _, branch := range branches {
		wantPortable(t, path+".anyOf", branch)
	}
	properties, _ := object["properties"].(map[string]any)
	for name, property := range properties {
		wantPortable(t, path+"."+name, property)
	}
	if items, found := object["items"]; found {
		wantPortable(t, path+".items", items)
	}
	if further, isSchema := object["additionalProperties"].(map[string]any); isSchema {
		wantPortable(t, path+".additionalProperties", further)
	}
}

func TestEverySchemaIsPortable(t *testing.T) {
	t.Parallel()
	tools := newMachine(t, "laptop").connect(newerProtocol, everyTool()...).tools()
	wantKeys(t, "the tools", tools, "fleet_save fleet_run_action deploy write_file")
	for name, tool := range tools {
		wantPortable(t, name+"'s input", tool.InputSchema)
		if tool.OutputSchema != nil {
			wantPortable(t, name+"'s output", tool.OutputSchema)
		}
	}
}

func TestTheMCPInspectorHasNoWarning(t *testing.T) {
	t.Parallel()
	inspector, m := testkit.Need(t, "mcp-inspector"), newMachine(t, "laptop")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	m.put("servers.json", string(recode[json.RawMessage](t, arguments{
		"mcpServers": arguments{"fleetpost": arguments{"command": filepath.Join(bin, "fleetpost-mcp"), "args": everyTool()}},
	})))
	cmd := exec.CommandContext(ctx, inspector, "--cli", "--config", "servers.json", "--server", "fleetpost", "--method", "tools/list", "--strict", "--format", "json")
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = m.home, &stderr
	cmd.Env = append(slices.Clone(m.env), "MCP_INSPECTOR_SECRET_STORE=memory") // Or it opens the user's keychain.
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	report := decode[struct {
		Result         struct{ Tools []json.RawMessage }
		SchemaFindings []json.RawMessage
	}](t, stdout)
	if len(report.Result.Tools) < 30 || len(report.SchemaFindings) > 0 {
		t.Errorf("of %d tools, it says:\n%s", len(report.Result.Tools), &stderr)
	}
}
