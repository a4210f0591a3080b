package server

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/version"
)

const (
	tokenVariable = "FLEET_MCP_TOKEN"
	// maxRequestBytes holds the longest letter even if JSON escapes much of it.
	maxRequestBytes = 16 << 20
	// firstSessionless is a protocol version. They are dates, and so compare as text.
	firstSessionless = "2026-07-28"
)

func (s *server) serveHTTP(ctx context.Context) error {
	token, from, err := s.token()
	if err != nil {
		return err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fault.New(fault.BadSettings, "no client could send the token in %s", from).Fix("Make it one word of ASCII, or empty it to have one made.")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fault.New(fault.BadInput, "cannot listen: %w", err).Fix("Choose another address with --listen, such as 127.0.0.1:8765.")
	}
	fmt.Fprintf(os.Stderr, "Serving http://%s/mcp. The bearer token is in %s.\n", listener.Addr(), from)
	if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		fmt.Fprintln(os.Stderr, "This address is not loopback, and the token travels in the clear. Put TLS in front.")
	}
	web := &http.Server{Handler: s.routes(token), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = web.Close() }) // Streams never end by themselves.
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) routes(token string) http.Handler {
	this := func(*http.Request) *mcp.Server { return s.mcp }
	guard := auth.RequireBearerToken(func(_ context.Context, given string, _ *http.Request) (*auth.TokenInfo, error) {
		if subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})

	routes := http.NewServeMux()
	routes.Handle("/mcp", guard(streamable(this, s.allowApply)))
	routes.Handle("/sse", guard(mcp.NewSSEHandler(this, &mcp.SSEOptions{MaxRequestBodyBytes: maxRequestBytes})))
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "{\"status\":\"ok\",\"version\":%q}\n", version.String())
	})
	return refuseForeignOrigins(routes)
}

// streamable serves both generations of the protocol. The older needs sessions for its
// subscriptions and cancellations, and the SDK speaks the newer only without them.
// With needsSessions every client must fall back on the older, so that clients can be told apart.
func streamable(server func(*http.Request) *mcp.Server, needsSessions bool) http.Handler {
	older := mcp.NewStreamableHTTPHandler(server, &mcp.StreamableHTTPOptions{SessionTimeout: 24 * time.Hour, MaxRequestBodyBytes: maxRequestBytes})
	newer := mcp.NewStreamableHTTPHandler(server, &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true, MaxRequestBodyBytes: maxRequestBytes})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= firstSessionless && !needsSessions {
			newer.ServeHTTP(w, r)
		} else {
			older.ServeHTTP(w, r)
		}
	})
}

// refuseForeignOrigins keeps web pages out. The standard library's check lets GET through, which opens a stream here.
func refuseForeignOrigins(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if origin := r.Header.Get("Origin"); origin != "" {
			if parsed, err := url.Parse(origin); err != nil || parsed.Host != r.Host {
				http.Error(w, "requests from other origins are refused", http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// token gives the bearer token and says where it is kept, making one the first time.
func (s *server) token() (token, from string, err error) {
	if token := strings.TrimSpace(os.Getenv(tokenVariable)); token != "" {
		return token, "$" + tokenVariable, nil
	}
	config, err := settings.Target(s.source)
	if err != nil {
		return "", "", err
	}
	path := filepath.Join(filepath.Dir(config), settings.TokenFile)
	data, err := statefile.ReadFile(path)
	token = strings.TrimSpace(plaintext.Decode(data))
	if token == "" && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		token = rand.Text()
		err = statefile.Write(path, []byte(token+"\n"))
	}
	return token, path, err
}
