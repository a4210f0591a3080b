package manifest

import (
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	nameRule     = "A service's name is at most 40 lower-case letters and digits, with single '-' or '_' between them, such as web-api."
	maxPathBytes = 512
)

var (
	// A service's name is also a folder, a host name and part of an image's name.
	serviceShape    = lazyregexp.New(`^[a-z0-9]+([-_][a-z0-9]+)*$`)
	variableShape   = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]*$`)
	imageShape      = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`)
	hostShape       = lazyregexp.New(`^([a-z0-9][a-z0-9-]*\.)*[a-z][a-z0-9-]*$`)
	hostHeaderShape = lazyregexp.New(`^([\w.-]{1,253}|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?$`)
	drive           = lazyregexp.New(`^[A-Za-z]:`)
)

// CheckName accepts what a service can be called, which is never an option or a path.
func CheckName(name string) error {
	if len(name) > 40 || !serviceShape.MatchString(name) {
		return fault.New(fault.BadInput, "%s cannot be a service's name", quote(name)).Fix(nameRule)
	}
	return nil
}

func (r *reader) serviceName(n *yaml.Node, _, name string) string {
	if err := CheckName(name); err != nil {
		r.report(n, nameRule, "%v", err)
		return ""
	}
	return name
}

func (r *reader) machineName(n *yaml.Node, _, name string) string {
	if err := machinename.Check(name); err != nil {
		r.report(n, machinename.Rule, "%s cannot be a machine's name: %v", quote(name), err)
		return ""
	}
	return name
}

func (r *reader) variable(n *yaml.Node, what, name string) string {
	if !variableShape.MatchString(name) {
		name, _, _ = strings.Cut(name, "=") // What follows may be a secret.
		r.report(n, "Write the name alone: letters, digits and '_', such as API_KEY.", "%s holds something other than a variable's name, at %s", what, quote(name))
		return ""
	}
	return name
}

func (r *reader) image(n *yaml.Node, _, name string) string {
	if !imageShape.MatchString(name) {
		r.report(n, "Write a name such as postgres:17.", "%s cannot be an image's name", quote(name))
		return ""
	}
	return name
}

func (r *reader) address(n *yaml.Node, what, value string) string {
	host, portText, _ := net.SplitHostPort(strings.ToLower(value))
	port, _ := strconv.ParseUint(portText, 10, 32)
	ip, err := netip.ParseAddr(host)
	if err == nil {
		host = ip.Unmap().WithZone("").String()
	}
	if port < 1 || port > 65535 || err != nil && host != "" && !hostShape.MatchString(host) {
		r.report(n, "Write 127.0.0.1:8080 for this machine alone, or 0.0.0.0:8080 for the network.", "%s must be a host and a port, not %s", what, quote(value))
		return ""
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10))
}

func (r *reader) urlPath(n *yaml.Node, what, value string) string {
	if _, err := url.ParseRequestURI(value); err != nil || value[0] != '/' || strings.ContainsAny(value, " #") {
		r.report(n, "Write the part after the host, such as /health.", "%s cannot be %s", what, quote(value))
		return ""
	}
	return value
}

func (r *reader) hostHeader(n *yaml.Node, what, value string) string {
	if !hostHeaderShape.MatchString(value) {
		r.report(n, "Write the name alone, such as app.example.com, with a port if need be.", "%s cannot be %s", what, quote(value))
		return ""
	}
	return value
}

// relativePath accepts a path that stays in the folder that it starts from.
func (r *reader) relativePath(n *yaml.Node, what, value string) string {
	clean := path.Clean(value)
	fix, why := "Write a relative path with no '..', such as services/web.", ""
	switch parts := strings.Split(value, "/"); {
	case value == "":
		why = "is empty"
	case len(value) > maxPathBytes:
		why = "is too long"
	case strings.ContainsFunc(value, plaintext.Steers):
		why = "holds a control character"
	case strings.Contains(value, `\`):
		fix, why = "Write '/' between folders, on every system.", "holds a backslash"
	case !fs.ValidPath(clean) || slices.Contains(parts, "..") || drive.MatchString(clean) || parts[0] == "~":
		why = "leads outside the repository or the service"
	case clean[0] == '-' || clean[0] == ':':
		fix, why = "Rename it.", "could be read as an option"
	case slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") }):
		fix, why = "Choose another place.", "is in git's own folder"
	default:
		return clean
	}
	r.report(n, fix, "%s %s %s", what, quote(value), why)
	return ""
}

// inputPath is a relativePath from the repository's root.
func (r *reader) inputPath(n *yaml.Node, what, value string) string {
	if strings.HasPrefix(value, "/") || slices.Contains(strings.Split(value, "/"), "..") {
		r.report(n, "Write it from the repository's root, with no '..' and no leading '/', such as libs/shared.", "%s %s leads outside the repository", what, quote(value))
		return ""
	}
	return r.relativePath(n, what, value)
}

// innerPath is a relativePath to something inside the service's folder.
func (r *reader) innerPath(n *yaml.Node, what, value string) string {
	clean := r.relativePath(n, what, value)
	if clean == "." {
		r.report(n, "Name something inside it.", "%s cannot be the whole folder", what)
		return ""
	}
	return clean
}

// mountPath is a directory in a container. The engine's options give ',', ':' and '"' a meaning.
func (r *reader) mountPath(n *yaml.Node, what, value string) string {
	if strings.ContainsAny(value, `,:"`) {
		r.report(n, "Write only the directory inside the container, such as /var/lib/data.", "%s %s holds a colon, a comma or a quote", what, quote(value))
		return ""
	}
	inner, absolute := strings.CutPrefix(value, "/")
	clean := r.innerPath(n, what, inner)
	if absolute && clean != "" {
		return "/" + clean
	}
	return clean
}

// pattern refuses what would silently protect nothing. It keeps a leading "/", which ties the pattern to the root.
func (r *reader) pattern(n *yaml.Node, _, value string) string {
	const what = "the pattern"
	inner, rooted := strings.CutPrefix(value, "/")
	switch {
	case strings.HasPrefix(value, "!"):
		r.report(n, "List only what is protected.", "%s %s makes an exception, and there are none", what, quote(value))
	case !doublestar.ValidatePattern(value) || strings.Count(value, "{") > 4 || strings.Count(value, "**") > 4:
		r.report(n, "Close every [ and {, and use at most four each of { and **.", "%s %s cannot be read", what, quote(value))
	case value == "/":
		return "**"
	case strings.EqualFold(strings.TrimRight(inner, "/*"), ".git"): // It is always protected.
	default:
		clean := r.relativePath(n, what, inner)
		if clean == "." {
			return "**"
		}
		if clean != "" && (rooted || strings.HasPrefix(value, "./")) {
			return "/" + clean
		}
		return clean
	}
	return ""
}
