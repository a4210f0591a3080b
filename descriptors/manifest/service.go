package manifest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/secrets"
)

// draft is a service with the places that later checks point to.
type draft struct {
	Service
	fields map[string]*yaml.Node
	// listens holds the listen of each override, by machine in lower case.
	listens map[string]*yaml.Node
}

func (r *reader) service(e entry) draft {
	what := "service " + quote(e.key.Value)
	f := r.fields(e.value, what, "path", "inputs", "machines", "protected", "listen", "process", "container", "migrate", "migrate_timeout",
		"strategy", "standby", "after", "data", "renamed_data", "dropped_data", "shared_data", "renamed_shared_data", "dropped_shared_data",
		"env", "secrets", "health", "overrides")
	d := draft{fields: f, listens: map[string]*yaml.Node{}, Service: Service{
		Name:      r.checked(e.key, "a service's name", r.serviceName),
		Line:      e.key.Line,
		Path:      r.checked(f["path"], "path", r.relativePath),
		Machines:  r.set(f["machines"], "machines", r.machineName),
		Protected: r.flag(f["protected"], "protected", false),
		Listen:    r.checked(f["listen"], "listen", r.address),
		Process:   r.process(f["process"]),
		Container: r.container(f["container"], f["listen"] != nil),
		Secrets:   r.set(f["secrets"], "secrets", r.variable),
	}}
	switch {
	case d.Process != nil && d.Container != nil:
		r.report(e.key, "Remove one of them.", "%s has both process and container", what)
	case d.Process == nil && d.Container == nil:
		r.report(e.key, "Add `process: {run: [./program]}` or `container: {dockerfile: Dockerfile}`.", "%s does not say how it runs", what)
	}
	if d.Path == "" && (d.Container == nil || d.Container.Image == "") {
		d.Path = "."
	}
	if list := f["machines"]; list != nil && list.Kind == yaml.SequenceNode && len(list.Content) == 0 {
		r.report(list, "Name a machine, or leave the key out to mean every machine.", "machines is empty")
	}
	if slices.Contains(d.Secrets, "PORT") {
		r.ownPort(f["secrets"], d.Service)
	}
	r.inputs(&d)
	r.migration(&d)
	r.strategy(&d)
	r.data(&d)
	d.Env = r.env(f["env"], d.Service)
	d.Health = r.health(f["health"], f["listen"] != nil || d.Container != nil && d.Container.Port != 0)
	r.overrides(&d)
	return d
}

func (r *reader) process(n *yaml.Node) *Process {
	if n == nil {
		return nil
	}
	f := r.fields(n, "process", "build", "run")
	if f["run"] == nil {
		r.report(n, "Add `run: [./program]`.", "process has nothing to run")
	}
	return &Process{Build: r.command(f["build"], "build"), Run: r.command(f["run"], "run")}
}

func (r *reader) container(n *yaml.Node, listens bool) *Container {
	if n == nil {
		return nil
	}
	f := r.fields(n, "container", "dockerfile", "image", "port")
	c := &Container{
		Dockerfile: r.checked(f["dockerfile"], "dockerfile", r.innerPath),
		Image:      r.checked(f["image"], "image", r.image),
		Port:       r.number(f["port"], "port", 65535, 0),
	}
	if f["dockerfile"] != nil && f["image"] != nil {
		r.report(n, "Keep dockerfile to build an image, or image to run a ready one.", "container has both dockerfile and image")
	}
	if c.Image == "" && c.Dockerfile == "" {
		c.Dockerfile = "Dockerfile"
	}
	if listens && f["port"] == nil {
		r.report(n, "Add the port that the program listens on inside the container.", "the service has listen, but its container has no port")
	}
	return c
}

func (r *reader) inputs(d *draft) {
	const maxInputs = 100
	d.Inputs = r.set(d.fields["inputs"], "inputs", r.inputPath)
	switch {
	case len(d.Inputs) > maxInputs:
		r.report(d.fields["inputs"], "Name a folder that holds them.", "inputs has more than %d paths", maxInputs)
	case len(d.Inputs) > 0 && d.Path == "":
		r.report(d.fields["inputs"], "Remove inputs, or build the image from a dockerfile.", "inputs are for a build, and the service runs a ready image")
	}
}

func (r *reader) migration(d *draft) {
	d.Migrate = r.command(d.fields["migrate"], "migrate")
	limit := d.fields["migrate_timeout"]
	switch {
	case d.fields["migrate"] != nil:
		d.MigrateTimeout = r.duration(limit, "migrate_timeout", time.Second, 30*time.Minute)
	case limit != nil:
		r.report(limit, "Add `migrate: [program, argument]`, or remove it.", "there is no migrate for migrate_timeout to limit")
	}
}

func (r *reader) strategy(d *draft) {
	d.Strategy = Replace
	if d.fields["listen"] != nil {
		d.Strategy = BlueGreen
	}
	if value, ok := r.text(d.fields["strategy"], "strategy"); ok {
		d.Strategy = Strategy(value)
		if d.Strategy != BlueGreen && d.Strategy != Replace {
			r.report(d.fields["strategy"], "Write blue-green or replace.", "strategy cannot be %s", quote(value))
		}
	}
	d.Standby = r.flag(d.fields["standby"], "standby", false)
	if d.Standby && d.Strategy == Replace {
		r.report(d.fields["standby"], "Remove standby, or write `strategy: blue-green`.", "standby runs two releases at once, which the strategy replace forbids")
	}
}

func (r *reader) env(n *yaml.Node, s Service) map[string]string {
	env := map[string]string{}
	for _, e := range r.entries(n, "env") {
		name := r.checked(e.key, "env", r.variable)
		env[name], _ = r.text(e.value, "the value of "+quote(name))
		if slices.Contains(s.Secrets, name) {
			r.report(e.key, "Remove it from one of them.", "%s is in both env and secrets", quote(name))
		}
		if name == "PORT" {
			r.ownPort(e.key, s)
		}
		if what, found := secrets.FindKey(env[name]); found {
			r.report(e.key, "Name it under secrets, and put the value in the machine's WATCHER_SECRETS_FILE.", "the value of %s holds %s", quote(name), what)
		}
	}
	return env
}

func (r *reader) ownPort(at *yaml.Node, s Service) {
	if s.Process != nil && s.Listen != "" {
		r.report(at, "Remove it: listen is the address that clients use.", "PORT is chosen anew for each release")
	}
}

func (r *reader) health(n *yaml.Node, hasPort bool) Health {
	const shortest = 10 * time.Millisecond
	f := r.fields(n, "health", "path", "host", "tcp", "command", "interval", "timeout", "passes", "start_within", "probation")
	h := Health{
		Path:      r.checked(f["path"], "the health path", r.urlPath),
		Host:      r.checked(f["host"], "the health host", r.hostHeader),
		TCP:       r.flag(f["tcp"], "tcp", hasPort && f["path"] == nil && f["command"] == nil),
		Command:   r.command(f["command"], "command"),
		Interval:  r.duration(f["interval"], "interval", shortest, 10*time.Second),
		Timeout:   r.duration(f["timeout"], "timeout", shortest, 5*time.Second),
		Passes:    r.number(f["passes"], "passes", 100, 3),
		Probation: r.duration(f["probation"], "probation", 0, 30*time.Minute),
	}
	passing := time.Duration(h.Passes-1) * h.Interval
	h.StartWithin = r.duration(f["start_within"], "start_within", shortest, max(time.Minute, 2*passing))
	if h.StartWithin <= passing {
		r.report(f["start_within"], fmt.Sprintf("Make it longer than %s, or lower interval or passes.", passing),
			"start_within leaves no time for %d passes, %s apart", h.Passes, h.Interval)
	}
	switch overPort := h.Path != "" || h.TCP; {
	case h.Path != "" && h.TCP, overPort && h.Command != nil:
		r.report(n, "Keep one of path, tcp and command.", "health has more than one check")
	case f["host"] != nil && f["path"] == nil:
		r.report(f["host"], "Add `path: /health`, or remove host.", "health has a host, which only a check by path sends")
	case overPort && !hasPort:
		r.report(n, "Add listen, or check it with `command: [...]`.", "health checks a port, and the service has none")
	}
	return h
}

func (r *reader) overrides(d *draft) {
	d.Overrides = map[string]Override{}
	for _, e := range r.entries(d.fields["overrides"], "overrides") {
		machine := r.checked(e.key, "overrides", r.machineName)
		f := r.fields(e.value, "an override", "env", "listen")
		d.Overrides[machine] = Override{Listen: r.checked(f["listen"], "listen", r.address), Env: r.env(f["env"], d.Service)}
		if _, repeated := d.listens[strings.ToLower(machine)]; repeated && machine != "" {
			r.report(e.key, "Join them.", "machine %s has two overrides", quote(machine))
		}
		d.listens[strings.ToLower(machine)] = f["listen"]
		if f["listen"] != nil && d.fields["listen"] == nil {
			r.report(f["listen"], "Give the service a listen of its own.", "there is no listen to override")
		}
	}
}
