package descriptors

// SelfDev says whether a machine's agent could take a request for a change.
type SelfDev struct {
	Planner string `json:"planner"`
	Model   string `json:"model,omitempty"`
	// Allow lists the permissions of its tasks.
	Allow       []string `json:"allow,omitempty"`
	TestCommand string   `json:"test_command,omitempty"`
	// Sandbox is "bubblewrap", "sandbox-exec" or "off", and empty if none works.
	Sandbox string `json:"sandbox,omitempty"`
	// Problems are what would fail any request, whatever its permissions.
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is something that a machine's owner must fix.
type Problem struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}
