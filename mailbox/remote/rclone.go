package remote

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/accounting"
	"github.com/rclone/rclone/fs/config"
	"github.com/rclone/rclone/fs/config/configfile"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/fs/config/obscure"
	"github.com/rclone/rclone/fs/fspath"
	_ "github.com/rclone/rclone/fs/log" // It applies RCLONE_LOG_LEVEL, and only some backends import it.
	"github.com/rclone/rclone/lib/atexit"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// rclone keeps its configuration in globals. This is the one place that sets them.
var process struct {
	sync.Mutex
	started, loaded bool
	// given is what [Setenv] has put in the environment.
	given map[string]string
}

// LookupEnv is [os.LookupEnv] without what [Setenv] has put there, so that a program which
// stays does not take its own earlier settings for the user's environment.
func LookupEnv(key string) (value string, set bool) {
	process.Lock()
	defer process.Unlock()
	value, set = os.LookupEnv(key)
	if given, ours := process.given[key]; ours && given == value {
		return "", false
	}
	return value, set
}

// Setenv gives rclone variables that it reads only from the environment.
// Call it before any other use of this package.
func Setenv(variables map[string]string) error {
	process.Lock()
	defer process.Unlock()
	if process.given == nil {
		process.given = make(map[string]string)
	}
	changed := false
	for key, value := range variables {
		if os.Getenv(key) != value {
			changed, process.loaded = true, process.loaded && key != "RCLONE_CONFIG"
		}
		process.given[key] = value
		if err := os.Setenv(key, value); err != nil {
			return err
		}
	}
	if !changed {
		return nil
	}
	// The parser's error would quote the value.
	if fs.GlobalOptionsInit() != nil {
		return fault.New(fault.BadSettings, "an RCLONE_ setting has a value that rclone does not accept").
			Fix("Compare the RCLONE_ lines of config.env with rclone's list of flags.")
	}
	process.started = false // That reset the global options.
	return nil
}

// start makes rclone fit to be a library: it may not exit, prompt or print.
func start() {
	process.Lock()
	defer process.Unlock()
	if process.started {
		return
	}
	process.started = true
	atexit.IgnoreSignals()
	global := fs.GetConfig(context.Background())
	global.AskPassword = false
	if os.Getenv("RCLONE_LOG_LEVEL") == "" {
		// Errors come back to us; only the reason for an exit would be lost.
		logFrom(fs.LogLevelCritical)
	}
	accounting.Start(context.Background())
}

// loadConfig reads the user's rclone.conf. Left to itself, rclone would exit on a bad one.
func loadConfig() error {
	start()
	process.Lock()
	defer process.Unlock()
	if process.loaded {
		return nil
	}
	if path := os.Getenv("RCLONE_CONFIG"); path != "" {
		if err := config.SetConfigPath(path); err != nil {
			return err
		}
	}
	configfile.Install()
	// The parser's error would quote a line, which may hold a secret.
	if err := config.Data().Load(); err != nil && !errors.Is(err, config.ErrorConfigFileNotFound) {
		return fault.New(fault.BadSettings, "cannot read rclone's settings in %s", config.GetConfigPath()).
			Fix("If the file is encrypted, set RCLONE_CONFIG_PASS. Otherwise check its permissions and syntax.")
	}
	config.LoadedData() // Its first call writes without a lock.
	process.loaded = true
	return nil
}

// logFrom sends rclone's messages of that level and worse to stderr.
func logFrom(level fs.LogLevel) {
	fs.SetLogger(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{
		Level: fs.LogLevelToSlog(level),
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key != slog.MessageKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// Configure runs rclone's own dialogue for adding and editing remotes, on stdin and stdout.
func Configure(ctx context.Context) error {
	if err := beginDialogue(); err != nil {
		return err
	}
	return config.EditConfig(ctx)
}

// Reconnect runs rclone's dialogue for logging in to a remote again.
func Reconnect(ctx context.Context, name string) error {
	if err := beginDialogue(); err != nil {
		return err
	}
	name = strings.TrimSuffix(name, ":")
	backend, _, _, options, err := fs.ConfigFs(name + ":")
	if err != nil {
		return fault.New(fault.NotFound, "rclone has no remote called %q", name).Fix("`fleet remote` lists the remotes.")
	}
	if backend.Config == nil {
		return fault.New(fault.BadInput, "%s has no login to renew", name).Fix("Edit its credentials with `fleet remote`.")
	}
	return config.PostConfig(ctx, name, options, backend)
}

// Authorize does what `rclone authorize` does: it logs in through this machine's
// browser and prints a token for a machine that has none.
func Authorize(ctx context.Context, args []string) error {
	if err := beginDialogue(); err != nil {
		return err
	}
	return config.Authorize(ctx, args, false, "")
}

// beginDialogue lets rclone speak again: it gives login links through its log.
func beginDialogue() error {
	start()
	fs.GetConfig(context.Background()).AskPassword = true
	logFrom(fs.LogLevelNotice)
	return loadConfig()
}

// Secrets gives every password, key and token that rclone knows on this machine:
// those of its settings file, of the environment and of this remote's connection string.
func (r *Remote) Secrets() []string {
	values := connectionSecrets(r.path)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "RCLONE_") {
			values = append(values, optionSecrets(name, value)...)
		}
	}
	for _, options := range unkept.remotes.Range {
		for name, value := range options.(configmap.Simple) {
			values = append(values, optionSecrets(name, value)...)
		}
	}
	if loadConfig() != nil {
		return values // What rclone cannot read, nothing here can leak.
	}
	stored := config.Data()
	for _, section := range stored.GetSectionList() {
		for _, name := range stored.GetKeyList(section) {
			value, _ := stored.GetValue(section, name)
			values = append(values, optionSecrets(name, value)...)
		}
	}
	return values
}

func connectionSecrets(path string) (values []string) {
	parsed, _ := fspath.Parse(path)
	for name, value := range parsed.Config {
		values = append(values, optionSecrets(name, value)...)
	}
	return values
}

// optionSecrets gives a secret in each form that someone might paste.
func optionSecrets(name, value string) []string {
	if name == "remote" {
		return connectionSecrets(value)
	}
	values := secrets.InSetting(name, value)
	// Much that was never obscured can be revealed too, as random bytes.
	if password, err := obscure.Reveal(value); err == nil && utf8.ValidString(password) {
		values = append(values, secrets.InSetting(name, password)...)
	}
	return values
}
