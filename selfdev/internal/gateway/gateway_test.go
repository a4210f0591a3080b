package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/mcplimit"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/audit"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const secret = `own"secret<value>`

type words struct {
	Say string `json:"say"`
}

type rig struct {
	*gateway.Gateway
	t    *testing.T
	log  string
	runs atomic.Int32
}

// newRig has the tools "look", "change" and "push", of which the last is not permitted.
func newRig(t *testing.T, hooks gateway.Hooks) *rig {
	r := &rig{t: t, log: filepath.Join(t.TempDir(), "audit.jsonl")}
	r.Gateway = gateway.New(gateway.Options{
		Actor: "test", Task: func() string { return "task" }, Allow: gateway.Permissions{gateway.ReadFiles, gateway.WriteFiles},
		Secrets: []string{secret}, AuditFile: r.log, Hooks: hooks,
	})
	for name, need := range map[string]gateway.Permission{"look": gateway.ReadFiles, "change": gateway.WriteFiles, "push": gateway.Push} {
		testkit.Must(t, r.Add(gateway.Typed(gateway.Tool{Name: name, Needs: []gateway.Permission{need}, Timeout: time.Minute, Mutates: name != "look"}, r.handle)))
	}
	return r
}

func (r *rig) handle(_ context.Context, in words) (words, error) {
	r.runs.Add(1)
	switch in.Say {
	case "fail":
		return in, errors.New("it failed with " + secret)
	case "hang":
		time.Sleep(time.Hour)
	case "panic":
		panic("a bug")
	}
	return in, nil
}

// want makes a call, and checks its error's code. The empty code stands for success.
func (r *rig) want(code fault.Code, tool, arguments string) {
	r.t.Helper()
	if _, err := r.Call(r.t.Context(), tool, json.RawMessage(arguments)); (code != "" || err != nil) && !fault.Is(err, code) {
		r.t.Errorf("%s %.80s: got %#v, want code %q", tool, arguments, err, code)
	}
}

func (r *rig) audit(query audit.Query) audit.Excerpt {
	logged, err := audit.Read(r.log, query)
	testkit.Must(r.t, err)
	return logged
}

func TestChecksComeInOrderAndBeforeTheTool(t *testing.T) {
	var spent error
	r := newRig(t, gateway.Hooks{Budget: func() error { return spent }})
	r.want("", "change", `{"say":"a"}`)
	spent = errors.New("no steps are left")
	r.want(gateway.NotPermitted, "push", `not JSON`)
	r.want(gateway.NotPermitted, "unheard-of", `{}`)
	for _, bad := range []string{`not JSON`, `[]`, `{}`, `{"say":1}`, `{"say":"a","more":1}`} {
		r.want(fault.BadInput, "change", bad)
	}
	r.want(fault.TooLarge, "change", `{"say":"`+strings.Repeat("x", 8<<20)+`"}`)
	r.want(gateway.Repeated, "change", ` { "say" : "\u0061" } `)
	r.want(gateway.OverBudget, "change", `{"say":"b"}`)
	testkit.Equal(t, r.runs.Load(), 1)
	testkit.Equal(t, len(r.audit(audit.Query{RefusedOnly: true}).Entries), 10)
}

func TestOnlyAMutationThatWasMadeCannotBeRepeated(t *testing.T) {
	r := newRig(t, gateway.Hooks{})
	for range 2 {
		r.want("", "look", `{"say":"a"}`)
		r.want(fault.Failed, "change", `{"say":"fail"}`)
	}
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() { _, _ = r.Call(t.Context(), "change", json.RawMessage(`{"say":"a"}`)) })
	}
	calls.Wait()
	testkit.Equal(t, r.runs.Load(), 5)
	testkit.Equal(t, len(r.audit(audit.Query{}).Entries), 24)
}

func TestAToolThatHangsOrPanicsIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t, gateway.Hooks{}), time.Now()
		r.want(fault.TimedOut, "change", `{"say":"hang"}`)
		testkit.Equal(t, time.Since(began), time.Minute)
		r.want(gateway.Repeated, "change", `{"say":"hang"}`)
		r.want(fault.Internal, "look", `{"say":"panic"}`)
		time.Sleep(time.Hour)
	})
}

func TestSecretsAreMaskedEverywhere(t *testing.T) {
	var seen []audit.Entry
	r := newRig(t, gateway.Hooks{Observe: func(e audit.Entry) { seen = append(seen, e) }})
	result, err := r.Call(t.Context(), "look", json.RawMessage(fmt.Sprintf(`{"say":%q}`, secret)))
	testkit.Must(t, err)
	_, err = r.Call(t.Context(), "look", json.RawMessage(`{"say":"fail"}`))
	log, _ := os.ReadFile(r.log)
	for _, text := range []string{result.Text, string(result.Data), err.Error(), string(log), fmt.Sprint(seen)} {
		if strings.Contains(text, "secret") || !strings.Contains(text, "[masked]") {
			t.Errorf("not masked: %s", text)
		}
	}
}

func TestTheAuditLog(t *testing.T) {
	r := newRig(t, gateway.Hooks{})
	r.want("", "look", `{"say":"\u001b[2J`+strings.Repeat("x", 5000)+`"}`)
	whole, _ := os.ReadFile(r.log)
	testkit.Must(t, os.WriteFile(r.log, append(whole, `{"format":1,"cut sho`...), 0o600))
	testkit.Equal(t, fault.Is(r.Do("step", []gateway.Permission{gateway.Exec}, nil), gateway.NotPermitted), true)

	all := r.audit(audit.Query{Task: "task"})
	testkit.Equal(t, all.Damaged, 1)
	said := all.Entries[0].Arguments["say"]
	testkit.Equal(t, len(said) < 300 && strings.Contains(said, "5004 bytes") && !strings.Contains(said, "\x1b"), true)
	last := r.audit(audit.Query{Last: 1})
	testkit.Equal(t, fmt.Sprintln(last.Earlier, last.Entries[0].Tool, last.Entries[0].Outcome), "1 step refused\n")
	testkit.Equal(t, len(r.audit(audit.Query{Task: "other"}).Entries)+len(r.audit(audit.Query{Since: time.Now().Add(time.Hour)}).Entries), 0)

	testkit.Must(t, errors.Join(os.Remove(r.log), os.Mkdir(r.log, 0o700)))
	r.want(fault.Failed, "look", `{"say":"unrecorded"}`)
	testkit.Equal(t, r.runs.Load(), 1)
}

func TestAFullAuditLogIsSetAsideAndStillRead(t *testing.T) {
	r := newRig(t, gateway.Hooks{})
	r.want("", "look", `{"say":"before"}`)
	testkit.Must(t, os.Truncate(r.log, 16<<20))
	r.want("", "look", `{"say":"after"}`)

	current, err := os.ReadFile(r.log)
	testkit.Must(t, err)
	testkit.Equal(t, strings.Count(string(current), "\n"), 1)
	all := r.audit(audit.Query{}).Entries
	testkit.Equal(t, fmt.Sprintln(len(all), all[0].Arguments["say"], all[len(all)-1].Arguments["say"]), "2 before after\n")
}

func TestIncompleteToolsAreNotAdded(t *testing.T) {
	r := newRig(t, gateway.Hooks{})
	needs := []gateway.Permission{gateway.ReadFiles}
	for _, tool := range []gateway.Tool{
		{Name: "free", Timeout: time.Second}, {Name: "endless", Needs: needs}, {Name: "a b", Needs: needs, Timeout: time.Second}, {Name: "look", Needs: needs, Timeout: time.Second},
	} {
		if r.Add(gateway.Typed(tool, r.handle)) == nil {
			t.Errorf("%s was added", tool.Name)
		}
	}
}

func TestOverMCPAWithheldToolIsUnlistedRefusedAndAudited(t *testing.T) {
	r := newRig(t, gateway.Hooks{})
	server := mcp.NewServer(&mcp.Implementation{Name: "server"}, nil)
	r.Offer(server, mcplimit.New(t.Context(), mcplimit.Limits{Timeout: mcplimit.DefaultTimeout, ResultBytes: mcplimit.DefaultResultBytes}))
	near, far := mcp.NewInMemoryTransports()
	_, err := server.Connect(t.Context(), far, nil)
	testkit.Must(t, err)
	client, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).Connect(t.Context(), near, nil)
	testkit.Must(t, err)
	defer client.Close()

	listed, err := client.ListTools(t.Context(), nil)
	testkit.Must(t, err)
	testkit.Equal(t, len(listed.Tools), 2)
	for tool, refused := range map[string]bool{"look": false, "push": true} {
		result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: words{"a"}})
		testkit.Must(t, err)
		testkit.Equal(t, result.IsError, refused)
	}
	_, err = client.CallTool(t.Context(), &mcp.CallToolParams{Name: "merge", Arguments: words{"a"}})
	testkit.Equal(t, err != nil, true)
	refused := r.audit(audit.Query{RefusedOnly: true}).Entries
	testkit.Equal(t, len(refused), 2)
	testkit.Equal(t, refused[0].Tool+" "+refused[1].Tool, "push merge")
}
