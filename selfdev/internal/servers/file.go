package servers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	maxFileBytes = 1 << 20
	sample       = `{"servers": {"files": {"command": "mcp-server-filesystem", "args": ["/srv/notes"], "tools": {"read_text_file": {"permissions": ["notes:read"]}}}}}`
)

var (
	// A server's name has no underscore, so that a qualified name splits in one way only.
	serverName     = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9-]{0,31}$`)
	permissionName = lazyregexp.New(`^[\w.:-]+$`)
)

// File is what SELF_DEV_SERVERS names. The zero value has no servers.
type File struct {
	dir     string
	servers map[string]server
}

type server struct {
	Command      string            `json:"command"`
	Args         []string          `json:"args"`
	Env          map[string]string `json:"env"`
	URL          string            `json:"url"`
	Headers      map[string]string `json:"headers"`
	StartTimeout timeout           `json:"start_timeout"`
	Tools        map[string]rule   `json:"tools"`
}

// rule is what the owner says of one tool.
type rule struct {
	Permissions []gateway.Permission `json:"permissions"`
	Timeout     timeout              `json:"timeout"`
	// Mutates, if absent, is true unless the server calls the tool read-only.
	Mutates *bool `json:"mutates"`
}

type timeout time.Duration

func (d *timeout) UnmarshalJSON(data []byte) error {
	parsed, err := duration.Parse(strings.Trim(string(data), `"`))
	if err != nil || parsed <= 0 {
		return fmt.Errorf(`%s is not a time such as "30s"`, data)
	}
	*d = timeout(parsed)
	return nil
}

// Load reads the file at path, and starts nothing. The empty path has no servers.
func Load(path string) (File, error) {
	if path == "" {
		return File{}, nil
	}
	servers, err := read(path)
	if err != nil {
		return File{}, fault.New(fault.BadSettings, "SELF_DEV_SERVERS, %s: %w", path, err).Fix("It is a JSON file such as %s", sample)
	}
	return File{filepath.Dir(path), servers}, nil
}

func read(path string) (map[string]server, error) {
	data, err := userpath.ReadHead(path, maxFileBytes+1)
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d bytes", maxFileBytes)
	}
	var file struct {
		Servers map[string]server `json:"servers"`
	}
	text := plaintext.Decode(data)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+strings.Count(plaintext.Cut(text, int(syntax.Offset)), "\n"), err)
	}
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("it is empty or cut short")
	case err != nil:
		return nil, err
	case strings.TrimSpace(text[decoder.InputOffset():]) != "":
		return nil, errors.New("there is more after its closing brace")
	}
	for _, name := range slices.Sorted(maps.Keys(file.Servers)) {
		if err := file.Servers[name].check(name); err != nil {
			return nil, fmt.Errorf("the server %q %w", name, err)
		}
	}
	return file.Servers, nil
}

func (s server) check(name string) error {
	address, err := url.Parse(s.URL)
	switch {
	case !serverName.MatchString(name):
		return errors.New("needs a name of up to 32 letters, digits and hyphens")
	case (s.Command == "") == (s.URL == ""):
		return errors.New("needs either a command or a url")
	case s.URL != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return errors.New("has a url that is not http or https")
	}
	for tool, rule := range s.Tools {
		for _, permission := range rule.Permissions {
			if !permissionName.MatchString(string(permission)) {
				return fmt.Errorf("gives %q the permission %q, which is not one word such as notes:read", tool, permission)
			}
		}
	}
	return nil
}

// Permissions lists those that the file declares.
func (f File) Permissions() (all gateway.Permissions) {
	for _, s := range f.servers {
		for _, rule := range s.Tools {
			all = append(all, rule.Permissions...)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Secrets lists the servers' credentials, to be masked.
func (f File) Secrets() (values []string) {
	for _, s := range f.servers {
		for _, named := range []map[string]string{s.Env, s.Headers, {"": s.URL}} {
			for name, value := range named {
				if words := strings.Fields(value); strings.EqualFold(name, "Authorization") && len(words) > 0 {
					values = append(values, words[len(words)-1])
				} else {
					values = append(values, secrets.InSetting(name, value)...)
				}
			}
		}
	}
	return values
}
