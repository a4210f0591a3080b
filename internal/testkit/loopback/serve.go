package loopback

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/go-chi/chi/v5"
	_ "github.com/rclone/rclone/backend/crypt" // the backends that a Path can name
	_ "github.com/rclone/rclone/backend/ftp"
	_ "github.com/rclone/rclone/backend/local"
	_ "github.com/rclone/rclone/backend/s3"
	_ "github.com/rclone/rclone/backend/sftp"
	_ "github.com/rclone/rclone/backend/webdav"
	_ "github.com/rclone/rclone/cmd/serve/s3" // the servers that serve/start can name
	_ "github.com/rclone/rclone/cmd/serve/sftp"
	_ "github.com/rclone/rclone/cmd/serve/webdav"
	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/cache"
	"github.com/rclone/rclone/fs/config"
	"github.com/rclone/rclone/fs/config/obscure"
	"github.com/rclone/rclone/fs/log"
	"github.com/rclone/rclone/fs/rc"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// prepareRclone is not an init function, because a test binary that runs itself
// as the product must find rclone as a user would.
var prepareRclone = sync.OnceFunc(func() {
	log.Handler.SetLevel(fs.SlogLevelCritical)
	config.LoadedData() // its first call writes without a lock
})

// These set globals up on first use, which parallel tests must not be: rclone takes no lock for
// its cipher, nor to copy the default transport, which closing any httptest server completes,
// nor to add WebDAV's methods to the table by which all of its servers route.
func init() {
	obscure.MustObscure("")
	http.DefaultClient.CloseIdleConnections()
	for _, method := range []string{"COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "UNLOCK"} {
		chi.RegisterMethod(method)
	}
}

// server is one of rclone's. Clients reach it only through a proxy or a relay.
type server struct {
	addr string
	disk *disk
}

// serve runs a server over root until the test ends.
// Its constructor is private, so it goes through rclone's remote-control calls.
func serve(t testing.TB, protocol, root string, params rc.Params) server {
	t.Helper()
	prepareRclone()
	folder, err := fs.NewFs(context.Background(), root)
	testkit.Must(t, err)
	served := &disk{Fs: folder}
	cache.Put(root, served) // where serve/start looks for it
	params["type"] = protocol
	params["fs"] = root
	params["addr"] = anyPort
	params["dir_cache_time"] = "24h"
	started, err := rc.Calls.Get("serve/start").Fn(context.Background(), params)
	testkit.Must(t, err)
	t.Cleanup(func() {
		_, err := rc.Calls.Get("serve/stop").Fn(context.Background(), rc.Params{"id": started["id"]})
		testkit.Must(t, err)
	})
	addr, err := started.GetString("addr")
	testkit.Must(t, err)
	return server{addr, served}
}
