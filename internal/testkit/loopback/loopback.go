// Package loopback gives tests and benchmarks real remotes that can be made to fail.
//
// Most are rclone's own servers, run in this process over a temporary folder
// and stopped when the test ends:
//
//	remote := loopback.S3(t)
//	folder, err := fs.NewFs(ctx, remote.Path+"agent-coordination")
//	remote.Refuse()
//
// The servers read rclone's process-wide settings, so whatever changes those must
// do it before the first test starts.
package loopback

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rclone/rclone/fs/config/obscure"
	"github.com/rclone/rclone/fs/fspath"
	"github.com/rclone/rclone/fs/rc"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// Every server has the same made-up login, because rclone's S3 servers share one key store.
const (
	user     = "loopback"
	password = "not-a-secret"
)

// Remote is an empty remote that lasts as long as its test. Its methods are safe for
// concurrent use, and panic on a kind of remote that they do not apply to.
type Remote struct {
	// Path is an rclone connection string or a local folder, ending in "/".
	// It needs no config file, and works from child processes too.
	Path string
	// Dir is the folder on disk behind Path, where a test may read and plant files.
	// It is empty for [Crypt], whose files are unreadable.
	Dir string

	drive *drive     // Local only
	gate  *gate      // all but Local
	proxy *proxy     // S3, WebDAV and Crypt
	ssh   *sshServer // SFTP only
}

// Each runs test in a parallel subtest for every kind of remote.
func Each(t *testing.T, test func(*testing.T, *Remote)) {
	t.Helper()
	for name, start := range map[string]func(testing.TB) *Remote{
		"local": Local, "s3": S3, "webdav": WebDAV, "sftp": SFTP, "crypt": Crypt,
	} {
		t.Run(name, func(t *testing.T) {
			if name != "local" && name != "s3" {
				testkit.Long(t)
			}
			t.Parallel()
			test(t, start(t))
		})
	}
}

// Local is a plain folder.
func Local(t testing.TB) *Remote {
	t.Helper()
	prepareRclone()
	dir := newFolder(t, "drive")
	return &Remote{Path: dir + "/", Dir: dir, drive: &drive{t: t, dir: dir}}
}

// S3 is a bucket that exists, on a server that checks signatures.
func S3(t testing.TB) *Remote {
	t.Helper()
	dir := newFolder(t, "bucket")
	server := serve(t, "s3", filepath.Dir(dir), rc.Params{"auth_key": []string{user + "," + password}})
	gate := newGate(t)
	path := fmt.Sprintf(":s3,provider=Other,endpoint='http://%s',access_key_id=%s,secret_access_key=%s:bucket/",
		gate.Addr(), user, password)
	return &Remote{Path: path, Dir: dir, gate: gate, proxy: startProxy(t, gate, server)}
}

// WebDAV is a folder on a generic server: no hashes, and no modification times for rclone.
func WebDAV(t testing.TB) *Remote {
	t.Helper()
	dir := newFolder(t, "share")
	server := serve(t, "webdav", filepath.Dir(dir), rc.Params{})
	gate := newGate(t)
	path := fmt.Sprintf(":webdav,vendor=other,url='http://%s':share/", gate.Addr())
	return &Remote{Path: path, Dir: dir, gate: gate, proxy: startProxy(t, gate, server)}
}

// Crypt is rclone's encryption of names and contents, over [S3].
func Crypt(t testing.TB) *Remote {
	t.Helper()
	return S3(t).Encrypted(password)
}

// Encrypted is a crypt remote over this one, with any further options as a connection string has them.
func (r *Remote) Encrypted(password string, options ...string) *Remote {
	sealed := *r
	sealed.Path = fmt.Sprintf(":crypt,remote='%s',password=%s:vault/", strings.ReplaceAll(r.Path, "'", "''"), obscure.MustObscure(password))
	sealed.Dir = ""
	return sealed.With(options...)
}

// With is the same remote with further options, such as "user=nobody", which win over its own.
func (r *Remote) With(options ...string) *Remote {
	changed := *r
	parsed, _ := fspath.Parse(r.Path) // It was made here.
	changed.Path = strings.Join(append([]string{parsed.ConfigString}, options...), ",") + ":" + parsed.Path
	return &changed
}

// WithWrongPassword is an [SFTP] or [Vsftpd] remote whose login the server refuses.
func (r *Remote) WithWrongPassword() *Remote { return r.With("pass=" + obscure.MustObscure("wrong")) }

func newFolder(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.Mkdir(dir, 0o700))
	return dir
}
