package letter

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// The kinds of letter that cycles act on by themselves.
const (
	Job    Kind = "job"
	Cancel Kind = "cancel"
	Status Kind = "status"
	// Follow asks for a running job's output.
	Follow Kind = "follow"
)

// Order is what a job asks for. It stands only in signed front matter, never in a body.
type Order struct {
	Kind string `yaml:"kind" json:"kind"`
	// ToKey is the fingerprint of the one key that may run it.
	ToKey string    `yaml:"to_key" json:"to_key"`
	Args  Arguments `yaml:"args" json:"args"`

	// A target that does not know the rest still runs the job as it was meant.

	// Group is the id of the group that the job is one of.
	Group string `yaml:"group,omitempty" json:"group,omitempty"`
	// Wave counts from 1, if that group is a rollout.
	Wave int `yaml:"wave,omitempty" json:"wave,omitempty"`
	// Any is the id of the first try, if its sender offers the job to one machine after another.
	Any string `yaml:"any,omitempty" json:"any,omitempty"`
	// Follow asks for the output as it comes.
	Follow bool `yaml:"follow,omitempty" json:"follow,omitempty"`
	// ReceiptKey is the public key to which the job's receipt is sealed. It has 2 KB, so only the letter itself keeps it.
	ReceiptKey string `yaml:"receipt_key,omitempty" json:"-"`
	// AfterKeys open the receipts of the jobs that this one waits for.
	AfterKeys []string `yaml:"after_keys,omitempty" json:"after_keys,omitempty"`
}

// Arguments is a job's arguments as JSON, for the code of its kind to decode. In a letter they are YAML.
type Arguments struct{ json.RawMessage }

// MarshalYAML implements [yaml.Marshaler].
func (a Arguments) MarshalYAML() (any, error) {
	var tree any
	err := json.Unmarshal(a.RawMessage, &tree)
	return quoted(tree), err
}

// quoted puts every text in double quotes, the one style of YAML that keeps white space as it is.
func quoted(tree any) any {
	switch tree := tree.(type) {
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: tree}
	case []any:
		for i, item := range tree {
			tree[i] = quoted(item)
		}
	case map[string]any:
		for key, item := range tree {
			tree[key] = quoted(item)
		}
	}
	return tree
}

// UnmarshalYAML implements [yaml.Unmarshaler].
func (a *Arguments) UnmarshalYAML(node *yaml.Node) (err error) {
	var tree any
	err = node.Decode(&tree)
	if err == nil {
		a.RawMessage, err = json.Marshal(tree)
	}
	return err
}

// JobBody tells people what a job or a cancel is for. No machine acts on it.
func JobBody(h Header, description string) string {
	return heading(h) + section("For the recipient's cycle", description) +
		"\nThe signed front matter says what is to be done. Nothing in this text is acted on.\n"
}

const reportFence = "\n```json\n"

// StatusBody lays out a job's status: words for people, then the report for programs.
func StatusBody(h Header, words string, report []byte) string {
	return heading(h) + section("Status", plaintext.Block(words)) + "\n## Report\n" + reportFence + string(report) + "\n```\n"
}

// Report gives the JSON that [StatusBody] wrote.
func Report(body string) []byte {
	at := strings.LastIndex(body, reportFence)
	if at < 0 {
		return nil
	}
	report, _, _ := strings.Cut(body[at+len(reportFence):], "\n```")
	return []byte(report)
}
