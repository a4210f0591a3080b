package loopback

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rclone/rclone/fs/config/obscure"
	"github.com/rclone/rclone/fs/rc"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// SFTP is a folder on a server that takes a password, and has no shell and no hashes.
// Like OpenSSH, it has host keys of more than one type.
func SFTP(t testing.TB) *Remote {
	t.Helper()
	dir := newFolder(t, "share")
	sshd, gate := &sshServer{t: t, root: filepath.Dir(dir)}, newGate(t)
	sshd.install()
	startRelay(t, gate, func() server { return sshd.current.Load().server })
	host, port, _ := strings.Cut(gate.Addr().String(), ":")
	path := fmt.Sprintf(":sftp,host=%s,port=%s,user=%s,pass=%s,shell_type=none,disable_hashcheck:share/",
		host, port, user, obscure.MustObscure(password))
	return &Remote{Path: path, Dir: dir, gate: gate, ssh: sshd}
}

// ReplaceHostKeys drops the connections of an [SFTP] remote, and has a server with other keys take the new ones.
func (r *Remote) ReplaceHostKeys() {
	r.ssh.install()
	r.Refuse()
	r.Restore()
}

// KnownHost is the line that OpenSSH would keep for an [SFTP] remote. It has only the Ed25519 key.
func (r *Remote) KnownHost() string {
	return knownhosts.Line([]string{r.gate.Addr().String()}, r.ssh.current.Load().key) + "\n"
}

// Fingerprint is that of the key in [Remote.KnownHost].
func (r *Remote) Fingerprint() string { return ssh.FingerprintSHA256(r.ssh.current.Load().key) }

type sshServer struct {
	t       testing.TB
	root    string
	current atomic.Pointer[keyedServer]
}

type keyedServer struct {
	server
	key ssh.PublicKey
}

// install starts a server with fresh keys. Given none, it would make its own under $HOME.
func (s *sshServer) install() {
	public, edKey, err := ed25519.GenerateKey(nil)
	testkit.Must(s.t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(s.t, err)
	key, err := ssh.NewPublicKey(public)
	testkit.Must(s.t, err)
	s.current.Store(&keyedServer{key: key, server: serve(s.t, "sftp", s.root, rc.Params{
		"user": user, "pass": password, "authorized_keys": "", "key": []string{s.keyFile(edKey), s.keyFile(ecKey)},
	})})
}

func (s *sshServer) keyFile(key crypto.PrivateKey) string {
	block, err := ssh.MarshalPrivateKey(key, "")
	testkit.Must(s.t, err)
	path := filepath.Join(s.t.TempDir(), "host_key")
	testkit.Must(s.t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	return path
}
