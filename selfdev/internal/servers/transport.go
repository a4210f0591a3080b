package servers

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// grace is how long a server has to exit by itself once its input is closed.
const grace = time.Second

// transport starts the server if it is a program, and sets l.end. After that has run, exitReport says how it went.
func (l *link) transport(dir, mark string) (_ mcp.Transport, exitReport func() string) {
	if l.URL != "" {
		address, _ := url.Parse(l.URL) // Load has checked it.
		client := &http.Client{Transport: withHeaders{address.Scheme + "://" + address.Host, l.Headers}}
		return &mcp.StreamableClientTransport{Endpoint: l.URL, HTTPClient: client, DisableStandaloneSSE: true}, func() string { return "" }
	}
	cmd := exec.Command(l.Command, l.Args...)
	cmd.Dir, cmd.Env = dir, proc.Inherit("PATH", "PATHEXT", "SystemRoot", "ComSpec", "TMPDIR", "TEMP", "TMP")
	cmd.Env = append(cmd.Env, "PWD="+dir) // Never nil, which would mean everything.
	for name, value := range l.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	said := clip.New(1000)
	stderr := secrets.NewWriter(said, l.secrets)
	cmd.Stderr = stderr
	// These fail only without file descriptors, and then so does Run.
	input, _ := cmd.StdinPipe()
	output, theirs, _ := os.Pipe()
	cmd.Stdout = theirs

	ctx, kill := context.WithCancel(context.Background())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		proc.KillMarked(mark)
		err := proc.Run(ctx, cmd, mark)
		_, _ = stderr.Close(), theirs.Close()
		if err != nil && ctx.Err() == nil {
			fmt.Fprintf(said, " %v", err)
		}
	}()
	l.end = func() {
		defer kill()
		defer time.AfterFunc(grace, kill).Stop()
		_ = input.Close()
		<-exited
	}
	return &mcp.IOTransport{Reader: output, Writer: input}, func() string {
		if words := plaintext.Line(said.String()); words != "" {
			return " (" + words + ")"
		}
		return ""
	}
}

// withHeaders adds a server's headers, but not after a redirect to another.
type withHeaders struct {
	origin  string
	headers map[string]string
}

func (w withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme+"://"+request.URL.Host == w.origin {
		request = request.Clone(request.Context())
		for name, value := range w.headers {
			request.Header.Set(name, value)
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}
