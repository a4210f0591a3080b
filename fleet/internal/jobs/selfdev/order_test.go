package selfdev

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAnOrderIsCheckedAgainstTheAgent(t *testing.T) {
	enough := []string{"filesystem:read", "filesystem:write", "process:exec"}
	withForge := append([]string{"github:read"}, enough...)
	type ready = descriptors.SelfDev
	for name, c := range map[string]struct {
		agent ready
		order order
		want  fault.Code
	}{
		"a plain request":                 {ready{Allow: enough}, order{Want: "x"}, ""},
		"an agent with a problem":         {ready{Allow: enough, Problems: []descriptors.Problem{{Message: "no sandbox"}}}, order{Want: "x"}, fault.Refused},
		"an agent that cannot test":       {ready{Allow: enough[:2]}, order{Want: "x"}, fault.Refused},
		"a request that narrows too far":  {ready{Allow: enough}, order{Want: "x", Allow: enough[:2]}, fault.Refused},
		"a request cannot widen":          {ready{Allow: enough[:2]}, order{Want: "x", Allow: enough}, fault.Refused},
		"the owner can widen":             {ready{Allow: enough[:2]}, order{Want: "x", Allow: enough, Owners: true}, ""},
		"an issue that can be read":       {ready{Allow: withForge}, order{Issue: 7}, ""},
		"an issue that cannot be read":    {ready{Allow: enough}, order{Issue: 7}, fault.Refused},
		"a resumed job needs no words":    {ready{Allow: enough}, order{Resume: "0123"}, ""},
		"nothing is wanted":               {ready{Allow: withForge}, order{}, fault.BadInput},
		"a negative issue":                {ready{Allow: withForge}, order{Issue: -1}, fault.BadInput},
		"more words than a model can use": {ready{Allow: enough}, order{Want: strings.Repeat("x", maxRequestBytes)}, fault.TooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			c.order.Topic = "A change"
			testkit.Equal(t, codeOf(c.order.Check(descriptors.Machine{Name: "server", SelfDev: &c.agent})), c.want)
		})
	}
}

func TestTaskNames(t *testing.T) {
	for want, o := range map[string]order{
		"issue-7":                             {Topic: "Fix it", Issue: 7},
		"fix-the-login-page-01234567":         {Topic: "  Fix the ../login page!"},
		"change-01234567":                     {Topic: "日本語"},
		strings.Repeat("a", 39) + "-01234567": {Topic: strings.Repeat("a", 39) + " and more"},
	} {
		testkit.Equal(t, o.taskName("0123456789abcdef"), want)
	}
	// An id can be all digits, and the task must not pass for that issue's.
	testkit.Equal(t, (&order{Topic: "Issue"}).taskName("1234567890123456"), "change-12345678")
}

func TestARequestBecomesAnOrder(t *testing.T) {
	const secret = "sesame-4471-sesame"
	loaded, err := settings.Load(settings.Source{Config: testkit.Laptop(t, t.TempDir()+"/", "SELF_DEV_GITHUB_TOKEN="+secret+"\n")})
	testkit.Must(t, err)
	self := local.Open(loaded)
	self.RoleSecrets = func() []string { return nil }
	a := Open(self, nil, nil)

	for name, c := range map[string]struct {
		request      Request
		topic, allow string
		code         fault.Code
	}{
		"the first line is the topic":  {Request{Want: "\n Fix the login \nIt hangs."}, "Fix the login", "", ""},
		"an issue alone":               {Request{Issue: 7}, "Resolve issue #7", "", ""},
		"permissions in any spelling":  {Request{Want: "x", Allow: []string{"a:b, c:d", "e:f"}}, "x", "a:b c:d e:f", ""},
		"an empty list is not all":     {Request{Want: "x", Allow: []string{" , "}}, "", "", fault.BadInput},
		"nothing is wanted":            {Request{Topic: "A change"}, "", "", fault.BadInput},
		"a secret":                     {Request{Want: "x", Done: secret}, "", "", fault.HoldsSecret},
		"a secret that a person sends": {Request{Dispatch: jobs.Dispatch{AllowSecrets: true}, Want: "x", Done: secret}, "x", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			o, err := a.newChange(&c.request)
			testkit.Equal(t, codeOf(err), c.code)
			if err == nil {
				testkit.Equal(t, o.Topic, c.topic)
				testkit.Equal(t, strings.Join(o.Allow, " "), c.allow)
			}
		})
	}
}

func codeOf(err error) fault.Code {
	if err == nil {
		return ""
	}
	return fault.From(err).Code
}
