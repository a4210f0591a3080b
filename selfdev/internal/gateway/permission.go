package gateway

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Permission is a kind of side effect. Attached servers declare further ones.
type Permission string

// The permissions of the built-in tools. The last two cover every forge.
const (
	ReadFiles  Permission = "filesystem:read"
	WriteFiles Permission = "filesystem:write"
	Exec       Permission = "process:exec"
	Push       Permission = "git:push"
	ReadForge  Permission = "github:read"
	WriteForge Permission = "github:write"
)

// Permissions is what an agent may do. The zero value allows nothing.
type Permissions []Permission

// BuiltIn lists the permissions of the built-in tools.
func BuiltIn() Permissions {
	return Permissions{ReadFiles, WriteFiles, Exec, Push, ReadForge, WriteForge}
}

// String lists them as SELF_DEV_ALLOW does.
func (p Permissions) String() string { return strings.Join(Permissions{}.missing(p), ",") }

// Has reports whether every one of needs is allowed.
func (p Permissions) Has(needs ...Permission) bool { return len(p.missing(needs)) == 0 }

// Require is [Permissions.Has] as an error that says what is missing, and for what.
func (p Permissions) Require(what string, needs ...Permission) error {
	missing := p.missing(needs)
	if len(missing) == 0 {
		return nil
	}
	return fault.New(NotPermitted, "%s needs %s, which this task was not given", what, strings.Join(missing, " and ")).
		Fix("The machine's owner gives permissions with SELF_DEV_ALLOW.")
}

func (p Permissions) missing(needs []Permission) (names []string) {
	for _, need := range needs {
		if !slices.Contains(p, need) {
			names = append(names, string(need))
		}
	}
	return names
}
