package remote

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/lib/env"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// hostKeys is host-keys.json: the key of each SFTP server by its address, as rclone's host_keys option has it.
// rclone's own pin would be lost for a remote that is not in rclone.conf.
type hostKeys map[string]string

const hostKeysFormat statefile.Format[hostKeys] = 1

var hostKeysFile = damage.File{
	Name: "state/host-keys.json", Cost: "the SFTP server's host key is pinned anew, whichever it shows",
	Fix: "Compare the fingerprint in `fleet doctor` with `ssh-keygen -l` on the server.",
}

// plainKeyAlgorithms leaves out certificates, which change at each renewal and so cannot be pinned.
var plainKeyAlgorithms = fs.SpaceSepList{
	ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA,
}

func sftpAddress(config configmap.Getter) string {
	host, _ := config.Get("host")
	port, _ := config.Get("port")
	return net.JoinHostPort(strings.ToLower(strings.Trim(host, "[]")), cmp.Or(port, "22"))
}

// checksOwnHostKey reports whether the remote's settings say how its server is to be recognised.
func checksOwnHostKey(config *configmap.Map) bool {
	return isSet(config, "known_hosts_file") || isSet(config, "host_keys") || isSet(config, "ssh")
}

// HostKey is how an SFTP server is recognised.
type HostKey struct {
	Address string
	// Fingerprint is that of the key which was pinned on first use. It is empty if the remote's settings see to the matter.
	Fingerprint string
	// Unchecked says that those settings turn the check off.
	Unchecked bool
}

// HostKeys has one for each SFTP server that the remote is made of.
func (f *Folder) HostKeys() (keys []HostKey) {
	for _, l := range f.connection.layers {
		if l.kind != "sftp" {
			continue
		}
		file, _ := l.config.Get("known_hosts_file")
		key := HostKey{Address: sftpAddress(l.config), Unchecked: file == "none" && !isSet(l.config, "ssh")}
		if pinned, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.options["host_keys"])); err == nil {
			key.Fingerprint = ssh.FingerprintSHA256(pinned)
		}
		keys = append(keys, key)
	}
	return slices.Compact(keys)
}

// hostKeyOptions makes rclone check the server's key, which by default it does not.
func (r *Remote) hostKeyOptions(ctx context.Context, info *fs.RegInfo, config *configmap.Map) (configmap.Simple, error) {
	if !checksOwnHostKey(config) && r.local != nil {
		key, err := r.pinnedKey(ctx, info, config)
		return configmap.Simple{"host_keys": key, "pin_host_key": "false"}, err
	}
	options := configmap.Simple{}
	if file, _ := config.Get("known_hosts_file"); file != "" && file != "none" && !isSet(config, "host_key_algorithms") {
		if algorithms := knownAlgorithms(env.ShellExpand(file), sftpAddress(config)); len(algorithms) > 0 {
			options["host_key_algorithms"] = algorithms.String()
		}
	}
	return options, nil
}

// pinnedKey gives the key that the server had on first use, which may be now.
func (r *Remote) pinnedKey(ctx context.Context, info *fs.RegInfo, config *configmap.Map) (key string, err error) {
	address := sftpAddress(config)
	pinned, _, err := damage.Load(*r.local, hostKeysFile, hostKeysFormat.Load)
	if err != nil || pinned[address] != "" {
		return pinned[address], err
	}
	offered, err := fetchHostKey(ctx, info, config)
	if err != nil {
		return "", err
	}
	err = damage.Update(*r.local, hostKeysFile, hostKeysFormat, func(pinned *hostKeys) error {
		if *pinned == nil {
			*pinned = hostKeys{}
		}
		key = cmp.Or((*pinned)[address], offered) // Another process may have been first.
		(*pinned)[address] = key
		return nil
	})
	return key, err
}

// fetchHostKey logs in through rclone, so that the remote's proxy is used and a key counts only after a login.
func fetchHostKey(ctx context.Context, info *fs.RegInfo, config *configmap.Map) (string, error) {
	options := configmap.Simple{"pin_host_key": "true", "shell_type": "none"}
	if !isSet(config, "host_key_algorithms") {
		options["host_key_algorithms"] = plainKeyAlgorithms.String()
	}
	probe := configmap.New().AddGetter(options, configmap.PriorityNormal).AddGetter(config, configmap.PriorityConfig).AddSetter(options)
	backend, err := info.NewFs(ctx, ":"+info.Name, "", probe)
	if err != nil {
		return "", err
	}
	_ = backend.Features().Shutdown(ctx) // The key is in hand.
	if options["host_keys"] == "" {
		return "", errors.New("rclone gave no host key")
	}
	return options["host_keys"], nil
}

// knownAlgorithms gives the algorithms of a host's keys in a known_hosts file. Left to choose, the
// server may show a key of another type, which counts as a mismatch. It gives none where rclone
// should choose: if a certificate authority vouches for the host, or if the file is bad, as rclone will say.
func knownAlgorithms(file, address string) (algorithms fs.SpaceSepList) {
	check, checkErr := knownhosts.New(file)
	text, readErr := statefile.ReadFile(file)
	nobody, keyErr := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if errors.Join(checkErr, readErr, keyErr) != nil {
		return nil
	}
	// Only a mismatch tells which lines are the host's.
	mismatch, ok := errors.AsType[*knownhosts.KeyError](check(address, new(net.TCPAddr), nobody))
	if !ok {
		return nil
	}
	lines := strings.Split(string(text), "\n")
	for _, known := range mismatch.Want {
		if known.Line <= len(lines) && strings.Contains(lines[known.Line-1], "@cert-authority") {
			return nil
		}
		if known.Key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		algorithms = append(algorithms, known.Key.Type())
	}
	return slices.Compact(algorithms)
}

// rclone has only words for a key that is not the pinned one.
var unpinnedKey = lazyregexp.New(`server offered (\S+ key with fingerprint SHA256:[\w+/]+)`)

// explainHostKey gives the fix if err is about the server's key, and otherwise err itself.
func (r *Remote) explainHostKey(err error, config *configmap.Map) error {
	address := sftpAddress(config)
	file, _ := config.Get("known_hosts_file")
	mismatch, inFile := errors.AsType[*knownhosts.KeyError](err)
	negotiation, _ := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	offered := unpinnedKey.FindStringSubmatch(err.Error())
	shown := ""
	switch {
	case inFile && len(mismatch.Want) == 0:
		return fault.New(fault.Unreachable, "the host key of %s is not in %s", address, file).
			Fix("Connect with `ssh`, and compare the server's host key before you accept it.")
	case offered != nil:
		shown = ", to an " + offered[1]
	case !inFile && (negotiation == nil || negotiation.What != "host key" || isSet(config, "host_key_algorithms")):
		return err
	}
	accept := "change the remote's host_keys with `fleet remote`"
	if file != "" {
		accept = "replace its line in " + file
	} else if !isSet(config, "host_keys") && r.local != nil {
		accept = "delete " + r.local.Path(hostKeysFile)
	}
	return fault.New(fault.Unreachable, "the host key of %s has changed%s, so no login was sent", address, shown).
		Fix("Someone may be posing as the server. Compare with `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on it. If it does have a new host key, %s and run `fleet sync`.", accept)
}
