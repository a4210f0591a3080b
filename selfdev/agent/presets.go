package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// claudeSettings stand in for the user's own, of which only the login and the model are kept.
type claudeSettings struct {
	claudeIsolation
	APIKeyHelper        string                     `json:"apiKeyHelper,omitempty"`
	AWSAuthRefresh      string                     `json:"awsAuthRefresh,omitempty"`
	AWSCredentialExport string                     `json:"awsCredentialExport,omitempty"`
	GCPAuthRefresh      string                     `json:"gcpAuthRefresh,omitempty"`
	Model               string                     `json:"model,omitempty"`
	ModelOverrides      map[string]string          `json:"modelOverrides,omitempty"`
	Env                 map[string]json.RawMessage `json:"env,omitempty"`
}

// claudeIsolation also keeps out what comes with the account, and so from no settings file.
type claudeIsolation struct {
	DisableAllHooks   bool `json:"disableAllHooks"`
	DisableConnectors bool `json:"disableClaudeAiConnectors"`
	SyncPlugins       bool `json:"syncClaudeAiPlugins"`
	SyncSkills        bool `json:"syncClaudeAiSkills"`
}

type claudeServers struct {
	Servers map[string]claudeServer `json:"mcpServers"`
}

type claudeServer struct {
	Type    string            `json:"type"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
}

func launchClaude(c Config, e endpoint, dir string) (*exec.Cmd, error) {
	settings, err := loadClaudeSettings()
	if err != nil {
		return nil, err
	}
	settings.claudeIsolation = claudeIsolation{DisableAllHooks: true, DisableConnectors: true}
	servers := claudeServers{map[string]claudeServer{serverName: {"http", e.url, map[string]string{"Authorization": "Bearer " + e.token}}}}
	// Both hold credentials, and anyone can read a command line.
	serversFile, settingsFile := filepath.Join(dir, "mcp.json"), filepath.Join(dir, "settings.json")

	cmd := proc.Program("claude", append([]string{
		"-p", "--tools", "", "--strict-mcp-config", "--mcp-config", serversFile,
		"--setting-sources", "", "--settings", settingsFile, "--disable-slash-commands", "--no-chrome", "--no-session-persistence",
		"--allowedTools", "mcp__" + serverName + "__*", "--permission-mode", "dontAsk",
	}, c.modelArguments()...)...)
	cmd.Env = proc.Inherit("CLAUDE_CODE_OAUTH_TOKEN")
	for name, value := range map[string]string{
		// Otherwise "@path" in an issue's text would bring that file of this machine into the task.
		"CLAUDE_CODE_DISABLE_ATTACHMENTS":   "1",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY":   "1",
		"CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
		"MCP_TOOL_TIMEOUT":                  fmt.Sprint(c.MaxTime.Milliseconds()),
	} {
		cmd.Env = append(cmd.Env, name+"="+value)
		delete(settings.Env, name) // It would outrank the environment.
	}
	return cmd, errors.Join(writeJSON(serversFile, servers), writeJSON(settingsFile, settings))
}

func loadClaudeSettings() (settings claudeSettings, err error) {
	dir := os.Getenv("CLAUDE_CONFIG_DIR")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return settings, err
		}
		dir = filepath.Join(home, ".claude")
	}
	file := filepath.Join(dir, "settings.json")
	data, err := statefile.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return settings, nil
	}
	if err == nil {
		err = json.Unmarshal([]byte(plaintext.Decode(data)), &settings)
	}
	if err != nil {
		return settings, fault.New(fault.BadSettings, "Claude Code's settings in %s cannot be read: %w", file, err).Fix("Repair that file, and resume the task.")
	}
	return settings, nil
}

func writeJSON[T claudeSettings | claudeServers](file string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o600)
}

// launchCodex cannot take away Codex's own patch tool, so that is left an empty, read-only folder.
func launchCodex(c Config, e endpoint, dir string) (*exec.Cmd, error) {
	args := []string{"exec", "--ignore-user-config", "--ephemeral", "--skip-git-repo-check", "-C", dir, "-s", "read-only"}
	// Codex refuses a name here that it does not know, so none of these can come back unnoticed.
	for _, feature := range []string{"shell_tool", "apps", "plugins", "multi_agent", "hooks"} {
		args = append(args, "--disable", feature)
	}
	// Not every version has these, and a setting that it lacks is passed over.
	for _, feature := range []string{
		"view_image", "image_generation", "browser_use", "computer_use", "tool_suggest", "skill_mcp_dependency_install",
		"memories", "goals", "sleep_tool", "shell_snapshot",
	} {
		args = append(args, "-c", "features."+feature+"=false")
	}
	const server = "mcp_servers." + serverName + "."
	for _, setting := range []string{
		`web_search="disabled"`, "skills.include_instructions=false",
		"agents.enabled=false", // Some models bring subagents whatever multi_agent says.
		server + "url=" + strconv.Quote(e.url), server + "bearer_token_env_var=" + strconv.Quote(tokenVariable), server + "required=true",
		server + `default_tools_approval_mode="approve"`, fmt.Sprint(server, "tool_timeout_sec=", int(c.MaxTime.Seconds())),
	} {
		args = append(args, "-c", setting)
	}
	args = append(args, c.modelArguments()...)
	return proc.Program("codex", append(args, "-")...), os.Chmod(dir, 0o500)
}
