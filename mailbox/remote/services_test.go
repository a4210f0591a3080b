package remote_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/rclone/rclone/backend/b2"
	_ "github.com/rclone/rclone/backend/union"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// wrappings gives a remote as it is, and inside each kind of backend that wraps others.
func wrappings(on *loopback.Remote) map[string]*loopback.Remote {
	return map[string]*loopback.Remote{
		"plain": on,
		"crypt": on.Encrypted("any"),
		"union": {Path: fmt.Sprintf(`:union,upstreams='"%s" "%[1]s:ro"':`, strings.ReplaceAll(on.Path, "'", "''"))},
	}
}

func TestDeletingLeavesNothingInTheTrash(t *testing.T) {
	t.Parallel()
	drive := loopback.DriveLike(t)
	sweep := func(on *loopback.Remote) {
		folder := visit(t, on, time.Minute)
		testkit.Must(t, folder.Write(t.Context(), "parcels/one/file", []byte("Text")))
		testkit.Must(t, folder.RemoveFolder(t.Context(), "parcels/one"))
	}
	for name, on := range wrappings(drive) {
		sweep(on)
		if drive.Trash() != 0 {
			t.Fatalf("%s: the file went to the trash", name)
		}
	}
	sweep(drive.With("use_trash=true"))
	if drive.Trash() != 1 {
		t.Error("a trash that the user asked for was not used")
	}
}

func TestAnUploadIsStoredWhenItReturnsWhateverTheBatchMode(t *testing.T) {
	t.Parallel()
	for name, on := range wrappings(loopback.DriveLike(t).With("batch_mode=async")) {
		folder := visit(t, on, time.Minute)
		testkit.Must(t, folder.Write(t.Context(), name, []byte("Text")))
		if _, err := folder.Stat(t.Context(), name); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFileOverTheServersLimitFailsAloneAndNamesTheLimit(t *testing.T) {
	overHTTP(t, func(t *testing.T, on *loopback.Remote) {
		const limit = 1 << 20
		on.Intercept(func(req *http.Request, _ func() int) int {
			if req.ContentLength > limit {
				return http.StatusRequestEntityTooLarge
			}
			return 0
		})
		folder := visit(t, on, time.Minute)
		err := folder.Upload(t.Context(), "large", remote.Bytes(make([]byte, 2*limit)))
		if !fault.Is(err, fault.TooLarge) || remote.IsOutage(err) || !strings.Contains(fault.From(err).Hint, "client_max_body_size") {
			t.Fatalf("got %v", err)
		}
		testkit.Must(t, folder.Write(t.Context(), "small", []byte("Text")))
	})
}

// b2Server is as much of B2 as it takes to log in and to delete one file that has two versions.
type b2Server struct {
	mu       sync.Mutex
	versions []b2Version
}

type b2Version struct {
	ID     string `json:"fileId"`
	Name   string `json:"fileName"`
	Action string `json:"action"`
}

func startB2(t *testing.T, key string) (*b2Server, *loopback.Remote) {
	const file = "shared/parcels/one/file"
	b2 := &b2Server{versions: []b2Version{{"new", file, "upload"}, {"old", file, "upload"}}}
	server := httptest.NewServer(b2)
	t.Cleanup(server.Close)
	return b2, &loopback.Remote{Path: fmt.Sprintf(":b2,endpoint='%s',account=made-up,key=%s:bucket/", server.URL, key)}
}

func (b *b2Server) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var asked b2Version
	_ = json.NewDecoder(req.Body).Decode(&asked) // Not every call has a body.
	list := func(files []b2Version) { _ = json.NewEncoder(w).Encode(map[string][]b2Version{"files": files}) }
	switch path.Base(req.URL.Path) {
	case "b2_authorize_account":
		if _, key, _ := req.BasicAuth(); key != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"status": 401, "code": "bad_auth_token", "message": "Invalid authorization token"}`)
			return
		}
		fmt.Fprintf(w, `{"apiInfo": {"storageApi": {"apiUrl": "http://%s", "downloadUrl": "http://%[1]s",
			"allowed": {"buckets": [{"id": "1", "name": "bucket"}]}}}}`, req.Host)
	case "b2_list_file_names":
		list(b.versions[:min(len(b.versions), 1)])
	case "b2_list_file_versions":
		list(b.versions)
	case "b2_delete_file_version":
		b.versions = slices.DeleteFunc(b.versions, func(v b2Version) bool { return v.ID == asked.ID })
		fmt.Fprint(w, "{}")
	case "b2_hide_file":
		b.versions = append(b.versions, b2Version{"marker", asked.Name, "hide"})
		fmt.Fprint(w, "{}")
	default:
		http.NotFound(w, req)
	}
}

func TestRemovingAFolderOnB2DeletesEveryVersion(t *testing.T) {
	t.Parallel()
	b2, on := startB2(t, "right")
	testkit.Must(t, visit(t, on, time.Minute).RemoveFolder(t.Context(), "parcels/one"))
	b2.mu.Lock()
	defer b2.mu.Unlock()
	if len(b2.versions) > 0 {
		t.Errorf("B2 still stores %v", b2.versions)
	}
}

func TestAWrongB2KeyIsARefusedLogin(t *testing.T) {
	t.Parallel()
	_, on := startB2(t, "wrong")
	if _, err := remote.New(on.Path).Visit(t.Context(), time.Minute); !fault.Is(err, fault.LoginExpired) {
		t.Errorf("got %v", err)
	}
}
