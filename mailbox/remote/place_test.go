package remote

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/rclone/rclone/backend/alias"
	_ "github.com/rclone/rclone/backend/box"
	_ "github.com/rclone/rclone/backend/combine"
	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config"
	"github.com/rclone/rclone/fs/config/obscure"
	"github.com/rclone/rclone/fs/fspath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// These tests change rclone.conf and the environment, so none is parallel.

const storeSettings = "type = s3\naccess_key_id = id\nendpoint = http://127.0.0.1:1\nsecret_access_key = hush\n"

// become makes this process a machine with that rclone.conf, and gives the file's path.
func become(t *testing.T, conf string) string {
	t.Helper()
	path := ConfigPath()
	write := func(text string) {
		unkept.remotes.Clear()
		config.ClearConfigPassword()
		testkit.Must(t, os.RemoveAll(path))
		testkit.Must(t, os.WriteFile(path, []byte(text), 0o644))
		testkit.Must(t, config.Data().Load())
	}
	write(conf)
	t.Cleanup(func() { write("") })
	return path
}

// sent gives a place as it comes out of a token, and its text there.
func sent(t *testing.T, prefix string, withSettings bool) (arrived Place, text string) {
	t.Helper()
	place, err := PlaceOf(prefix, withSettings)
	testkit.Must(t, err)
	encoded, err := json.Marshal(place)
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(encoded, &arrived))
	return arrived, string(encoded)
}

func opensAs(t *testing.T, place Place, want string) (keep func() error) {
	t.Helper()
	prefix, keep, err := place.Open()
	testkit.Must(t, err)
	testkit.Equal(t, prefix, want)
	return keep
}

func failsWith(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one with %q", words)
		return
	}
	text := err.Error() + " " + fault.From(err).Hint
	if strings.Contains(text, "hush") || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
		t.Errorf("got %q, want %q and no secret", text, words)
	}
}

func doesNotOpen(t *testing.T, place Place, words ...string) {
	t.Helper()
	_, _, err := place.Open()
	failsWith(t, err, words...)
}

func TestCarriedRemoteReachesTheSameFolder(t *testing.T) {
	on := loopback.S3(t)
	server, err := fspath.Parse(on.Path)
	testkit.Must(t, err)
	folderAt := func(t *testing.T, prefix string) *Folder {
		r := New(prefix + "shared")
		t.Cleanup(r.Close)
		folder, err := r.Visit(t.Context(), time.Minute)
		testkit.Must(t, err)
		return folder
	}
	for name, prefix := range map[string]string{"file and variables": "store:bucket/", "crypt": "sealed:", "connection strings": on.Encrypted("other").Path} {
		t.Run(name, func(t *testing.T) {
			var place Place
			t.Run("inviter", func(t *testing.T) {
				become(t, "[store]\ntype = s3\nprovider = Other\nenv_auth = false\nendpoint = "+server.Config["endpoint"]+
					"\n[sealed]\ntype = crypt\nremote = store:bucket/sealed\npassword = "+obscure.MustObscure("sesame")+"\n[unrelated]\n"+storeSettings)
				t.Setenv("RCLONE_CONFIG_STORE_ACCESS_KEY_ID", server.Config["access_key_id"])
				t.Setenv("RCLONE_S3_SECRET_ACCESS_KEY", server.Config["secret_access_key"])
				testkit.Must(t, folderAt(t, prefix).Write(t.Context(), "letter", []byte(name)))
				var text string
				place, text = sent(t, prefix, true)
				if !place.HasSettings() || place.Needs() != "" || strings.Contains(text, "hush") {
					t.Errorf("the place is %s, and needs %q", text, place.Needs())
				}
			})

			const own = "[mine]\ntype = ftp\n# pass = an old one"
			path := become(t, own)
			here, keep, err := place.Open()
			testkit.Must(t, err)
			read := func() {
				folder := folderAt(t, here)
				file, err := folder.Stat(t.Context(), "letter")
				testkit.Must(t, err)
				data, err := folder.Read(t.Context(), file, 100)
				testkit.Must(t, err)
				testkit.Equal(t, string(data), name)
			}
			read()
			testkit.Equal(t, testkit.ReadFile(t, path), own)
			testkit.Equal(t, slices.Contains(New(here).Secrets(), server.Config["secret_access_key"]), true)

			testkit.Must(t, keep())
			kept := testkit.ReadFile(t, path)
			testkit.Equal(t, strings.HasPrefix(kept, own+"\n"), true)
			info, err := os.Stat(path)
			testkit.Must(t, err)
			testkit.Equal(t, info.Mode() == 0o600 || runtime.GOOS == "windows", true)
			testkit.Must(t, keep())
			testkit.Equal(t, testkit.ReadFile(t, path), kept)

			become(t, kept)
			read()
			testkit.Must(t, opensAs(t, place, here)())
			testkit.Equal(t, testkit.ReadFile(t, path), kept)
		})
	}
}

func TestEveryWrappedRemoteTravelsOnce(t *testing.T) {
	become(t, "[all]\ntype = combine\nupstreams = x=both: \"y=my store:c\"\n[both]\ntype = union\nupstreams = \"my store:a\" link::ro\n"+
		"[link]\ntype = alias\nremote = my store:b\n[my store]\n"+storeSettings+"[unrelated]\n"+storeSettings)
	place, _ := sent(t, "all:x/", true)
	testkit.DeepEqual(t, slices.Sorted(maps.Keys(place.Settings)), []string{"all", "both", "fleet-s3", "link"})
	place.Settings["stowaway"] = place.Settings["fleet-s3"]

	path := become(t, "[link]\ntype = alias\nremote = /mine\n")
	testkit.Must(t, opensAs(t, place, "all:x/")())
	testkit.Equal(t, testkit.ReadFile(t, path), "[link]\ntype = alias\nremote = /mine\n\n"+
		"[all]\ntype = combine\nupstreams = x=both: y=fleet-s3:c\n\n[both]\ntype = union\nupstreams = fleet-s3:a link-2::ro\n\n"+
		"[fleet-s3]\n"+storeSettings+"\n[link-2]\ntype = alias\nremote = fleet-s3:b\n")
}

func TestCarriedRemoteNeverMixesWithThisMachinesOwn(t *testing.T) {
	become(t, "[store]\n"+storeSettings)
	place, _ := sent(t, "store:b/", true)
	for conf, want := range map[string]string{
		"[store]\n" + storeSettings + "description = the same\n":        "store:b/",
		"[store]\n" + storeSettings + "region = other\n":                "store-2:b/",
		"[store]\n" + storeSettings + "override.user_agent = other\n":   "store-2:b/",
		"[store.work]\ntype = s3\n":                                     "store-2:b/",
		"[store]\ntype = ftp\n[store-2]\nsession_token = half a remote": "store-3:b/",
	} {
		path := become(t, conf)
		testkit.Must(t, opensAs(t, place, want)())
		testkit.Equal(t, strings.HasPrefix(testkit.ReadFile(t, path), conf), true)
	}

	become(t, "")
	t.Setenv("RCLONE_CONFIG_STORE_SESSION_TOKEN", "hush")
	t.Setenv("RCLONE_S3_CHUNK_SIZE", "16M")
	opensAs(t, place, "store-2:b/")
	t.Setenv("RCLONE_S3_SESSION_TOKEN", "hush")
	doesNotOpen(t, place, "RCLONE_S3_SESSION_TOKEN", "--remote")
	doesNotOpen(t, Place{Remote: ":s3,endpoint='http://127.0.0.1:1':"}, "RCLONE_S3_SESSION_TOKEN")
	t.Setenv("RCLONE_HEADER", "Authorization: hush")
	doesNotOpen(t, place, "RCLONE_HEADER")
}

func TestRenewedLoginIsTheSameRemote(t *testing.T) {
	conf := func(access string) string {
		return fmt.Sprintf("[gdrive]\ntype = drive\ntoken = {\"access_token\":%q,\"refresh_token\":\"r\"}\n[sealed]\ntype = crypt\nremote = gdrive:\npassword = %s\n",
			access, obscure.MustObscure("sesame"))
	}
	become(t, conf("old"))
	place, _ := sent(t, "sealed:", true)
	renewed := conf("new")
	path := become(t, renewed)
	testkit.Must(t, opensAs(t, place, "sealed:")())
	testkit.Equal(t, testkit.ReadFile(t, path), renewed)
}

func TestKeepReplacesNothing(t *testing.T) {
	become(t, "[store]\n"+storeSettings)
	place, _ := sent(t, "store:", true)
	path := become(t, "")
	keep := opensAs(t, place, "store:")
	testkit.WriteFile(t, path, "[store]\ntype = ftp\n")
	failsWith(t, keep(), "another remote")
	testkit.Equal(t, testkit.ReadFile(t, path), "[store]\ntype = ftp\n")

	become(t, "[mine]\ntype = ftp\n")
	testkit.Must(t, config.SetConfigPassword("sesame"))
	testkit.Must(t, config.Data().Save())
	testkit.Must(t, opensAs(t, place, "store:")())
	testkit.Equal(t, strings.Contains(testkit.ReadFile(t, path), "hush"), false)
	testkit.DeepEqual(t, config.Data().GetSectionList(), []string{"mine", "store"})
}

// The inviter is told, and a token that was made some other way gets no further.
func TestUnsafeSettingsAreRefusedOnBothSides(t *testing.T) {
	for settings, reason := range map[string]string{
		"type=box token=hush":                                 "replaces a login's token",
		"type=sftp pass=hush ssh=false":                       "starts a program",
		"type=sftp pass=hush server_command=false":            "starts a program",
		"type=webdav bearer_token_command=false":              "starts a program",
		"type=s3 global.password_command=false":               "starts a program",
		"type=s3 override.metadata_mapper=false":              "starts a program",
		"type=s3 override.client_key=k":                       "global options",
		"type=sftp key_file=k":                                "key_pem",
		"type=sftp pass=hush known_hosts_file=k":              "host_keys",
		"type=sftp pass=hush key_use_agent=true":              "takes the login from the machine",
		"type=sftp host=127.0.0.1":                            "login is not in its settings",
		"type=s3 env_auth=true":                               "takes the login from the machine",
		"type=s3 session_token=hush":                          "soon expires",
		"type=drive service_account_file=k":                   "names a local file",
		"type=drive token=hush token_url=http://127.0.0.1:1":  "not known to be safe",
		`type=drive service_account_credentials={"type":"x"}`: "not a service account's key",
		"type=local":                                   "on one machine",
		"type=alias remote=/etc":                       "local folder",
		"type=alias remote=it:":                        "wraps itself",
		"type=union upstreams=it:ro":                   "local folder",
		"type=alias remote=:sftp,pass=hush,ssh=false:": "",
		"type=combine upstreams=a=:webdav,bearer_token_command=false:": "",
		"type=alias remote=absent:":                                    `"absent"`,
	} {
		options := map[string]string{}
		for option := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(option, "=")
			options[name] = value
		}
		become(t, "[it]\n"+strings.ReplaceAll(settings, " ", "\n"))
		_, err := PlaceOf("it:", true)
		failsWith(t, err, reason, "`fleet remote`")

		become(t, "[absent]\n"+storeSettings)
		doesNotOpen(t, Place{Remote: "it:", Settings: map[string]map[string]string{"it": options}}, reason, "--remote")
		testkit.Equal(t, IsDefined("it"), false)
	}
}

func TestTokenCannotInjectSettings(t *testing.T) {
	become(t, "")
	for _, value := range []string{"x\nssh = false", "x\r", "`x`", `"""x"""`, "%(pass)s", " x", "x\u0085y", ""} {
		doesNotOpen(t, Place{Remote: "it:", Settings: map[string]map[string]string{"it": {"type": "ftp", "host": value}}}, "cannot hold")
	}
	for _, key := range []string{"host\nssh", "[other]", "HOST", ""} {
		doesNotOpen(t, Place{Remote: "it:", Settings: map[string]map[string]string{"it": {"type": "ftp", key: "x"}}}, "not known to be safe")
	}
	for _, name := range []string{"it]\n[other", "mine.child", "DEFAULT", ":ftp", "it,type=sftp", "/tmp/it"} {
		doesNotOpen(t, Place{Remote: name + ":", Settings: map[string]map[string]string{name: {"type": "ftp"}, "it": {"type": "ftp"}}}, "is not used")
	}
}

func TestPlaceWithoutSettingsHoldsNoSecret(t *testing.T) {
	become(t, "[store]\n"+storeSettings)
	for prefix, needs := range map[string]string{
		"store:bucket/":                      `The new machine needs an rclone remote called "store".`,
		"store,no_check_bucket:bucket/":      `The new machine needs an rclone remote called "store".`,
		":alias,remote='store:bucket':":      `The new machine needs an rclone remote called "store".`,
		":webdav,url='http://127.0.0.1:1':a": "",
	} {
		place, text := sent(t, prefix, false)
		testkit.Equal(t, place.Needs(), needs)
		testkit.Equal(t, place.HasSettings() || strings.Contains(text, "hush"), false)
		testkit.Must(t, opensAs(t, place, prefix)())
	}
	for _, prefix := range []string{
		":s3,access_key_id=id,secret_access_key=hush:", ":webdav,url='http://a:hush@127.0.0.1':", ":webdav,url='http://127.0.0.1/?s=hush':",
		":webdav,headers='Cookie,hush':", ":alias,remote=':ftp,pass=hush:':", "store,secret_access_key=hush:", "store,endpoint=elsewhere:",
		"store,type=sftp,ssh=false:", ":sftp,host=127.0.0.1:", ":s3,env_auth:", ":alias,remote=':webdav,bearer_token_command=false:':",
		":local:/etc", ":s3,secret_access_key=hush", "store", "",
	} {
		place, text := sent(t, prefix, false)
		testkit.Equal(t, text, "{}")
		testkit.Equal(t, strings.Contains(place.Needs(), "`--remote`"), true)
		doesNotOpen(t, place, "`--remote`")
		doesNotOpen(t, Place{Remote: prefix}, "`--remote`")
	}
	doesNotOpen(t, Place{Remote: "gdrive:"}, `"gdrive"`, "`fleet remote`", "`--remote`", "`--with-remote`")
}

func TestLocalFolderIsAlsoFoundInTheNewHome(t *testing.T) {
	moveIn := func() (prefix string) {
		home := t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("USERPROFILE", home)
		testkit.Must(t, os.Mkdir(filepath.Join(home, "Sync"), 0o700))
		return filepath.Join(home, "Sync", "team-")
	}
	there := moveIn()
	_, err := PlaceOf(there, true)
	failsWith(t, err, "local folder", "without `--with-remote`")
	place, _ := sent(t, there, false)
	testkit.Equal(t, strings.Contains(place.Needs(), `"~/Sync/"`), true)

	here := moveIn()
	opensAs(t, place, there)
	testkit.Must(t, os.Remove(filepath.Dir(there)))
	opensAs(t, place, here)
	testkit.Must(t, os.Remove(filepath.Dir(here)))
	doesNotOpen(t, place, "not found", "--remote")
	doesNotOpen(t, Place{Folder: place.Folder, InHome: ".."}, "not found")
	doesNotOpen(t, Place{Folder: ":sftp,ssh=false:"}, "not found")
}

func TestPortableOptionsAreRclones(t *testing.T) {
	for _, info := range fs.Registry {
		backend := portableBackends[info.Prefix]
		for name := range strings.FieldsSeq(backend.plain + " " + backend.private + " " + backend.login) {
			option := info.Options.Get(name)
			if option == nil || option.IsPassword && listed(backend.plain, name) {
				t.Errorf("%s has no option %s, or it is a password", info.Name, name)
			}
		}
	}
}
