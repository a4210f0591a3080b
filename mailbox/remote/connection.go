package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rclone/rclone/backend/overview"
	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/cache"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/fs/fspath"

	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	// maxLayers ends a ring of remotes that wrap each other.
	maxLayers = 8
	// maxLogins is for servers on which each connection is a login, and which limit those.
	maxLogins = 2
)

// connection is a remote's backend, with those that it wraps if it is a crypt, an alias or the like.
type connection struct {
	remote *Remote
	// listHidden makes FTP ask for dot files.
	listHidden bool
	// provisional says that an FTP server had no dot file by which to tell, so the next visit connects anew.
	provisional bool
	backend     fs.Fs
	// slots limits the calls that run at once. It is nil where there is no limit.
	slots    chan struct{}
	stopFeed context.CancelFunc
	// needsHead is set once a layer is opened that may ask the ones below it whether a file exists, as a union does.
	needsHead atomic.Bool

	mu     sync.Mutex // A union opens its layers at once.
	layers []layer
	routes []string
	failed error
}

// layer is one backend of a connection.
type layer struct {
	kind string
	// config is what the user has set, and options what was changed in it.
	config  *configmap.Map
	options configmap.Simple
	backend fs.Fs
}

// rclone opens a wrapped remote by itself, from a string and through a cache that the whole process shares.
// So a wrapper is pointed at this backend, whose route option leads back to [connection.open].
const wrappedBackend = "fleetpost"

var routes sync.Map // of func(ctx context.Context, root string) (fs.Fs, error)

func init() {
	fs.Register(&fs.RegInfo{
		Name: wrappedBackend, Hide: true, Overview: new(overview.BackendConfig),
		NewFs: func(ctx context.Context, _, root string, config configmap.Mapper) (fs.Fs, error) {
			id, _ := config.Get("route")
			route, found := routes.Load(id)
			if !found {
				return nil, fs.ErrorNotFoundInConfigFile
			}
			return route.(func(context.Context, string) (fs.Fs, error))(ctx, root)
		},
	})
}

// dial opens a path of rclone's.
func (r *Remote) dial(path string, listHidden bool) (*connection, error) {
	start()
	// Backends keep this context for refreshing logins, so it must never end.
	ctx := tune(context.Background())
	c := &connection{remote: r, listHidden: listHidden}
	backend, err := c.openTop(ctx, path)
	if errors.Is(err, fs.ErrorIsFile) {
		err = errors.New("it is a file, or cannot be looked at")
	}
	if err != nil {
		c.close()
		if c.failed != nil {
			return nil, c.failed // A wrapper's words add nothing to it.
		}
		return nil, err
	}
	for _, l := range c.layers {
		l.backend.Hashes() // SFTP works them out at the first call and without a lock, so parallel uploads must not be the first.
	}
	c.backend = backend
	if c.has("sftp") || c.has("ftp") {
		c.slots = make(chan struct{}, maxLogins)
	}
	return c, nil
}

func (c *connection) openTop(ctx context.Context, path string) (fs.Fs, error) {
	if IsLocal(path) {
		// Going round fs.NewFs spares a local folder the need to read rclone.conf.
		local, err := fs.Find("local")
		if err != nil {
			return nil, err
		}
		return local.NewFs(ctx, "local", path, fs.ConfigMap(local.Prefix, local.Options, "", nil))
	}
	if err := loadConfig(); err != nil {
		return nil, err
	}
	return c.open(ctx, path, 0)
}

// open makes one layer, with the options that a mailbox needs.
func (c *connection) open(ctx context.Context, path string, depth int) (fs.Fs, error) {
	if depth > maxLayers {
		return nil, fault.New(fault.BadSettings, "%s wraps itself", c.remote).Fix("Correct its `remote` option with `fleet remote`.")
	}
	info, _, _, config, err := fs.ConfigFs(path)
	if errors.Is(err, fs.ErrorNotFoundInConfigFile) {
		parsed, _ := fspath.Parse(path) // rclone has just parsed it.
		return nil, noSuchRemote(parsed.Name)
	}
	if err != nil {
		return nil, explainMissingBackend(err)
	}
	options, err := c.optionsFor(ctx, info, config)
	if err != nil {
		return nil, err
	}
	maps.Copy(options, mapWrapped(info, config, func(wrapped string) string { return c.route(wrapped, depth+1) }))
	if depth > 0 {
		// The cache goes by the options, and must not give back a backend with older credentials.
		options["description"] = rand.Text()
	}
	backend, err := fs.NewFs(ctx, folderPath(path, options))
	if err != nil {
		return backend, c.remote.explainHostKey(err, config)
	}
	watchAnswers(backend, &c.remote.pauses)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.layers = append(c.layers, layer{info.Name, config, options, backend})
	cache.Pin(backend) // Nothing else keeps the cache from shutting down what an alias leads to.
	return backend, nil
}

func noSuchRemote(name string) error {
	return fault.New(fault.BadSettings, "rclone has no remote called %q", name).
		Fix("Add it with `fleet remote`, or set RCLONE_CONFIG to the rclone.conf that has it.")
}

// explainMissingBackend adds the fix to rclone's error for an unknown type of remote, which has only words.
func explainMissingBackend(err error) error {
	name, missing := strings.CutPrefix(err.Error(), "didn't find backend called ")
	if !missing {
		return err
	}
	return fault.New(fault.BadSettings, "this program has no rclone backend called %s", name).
		Fix("Check the remote's type. A build with the tag commonbackends leaves most backends out: use a release, or `go install` without the tag.")
}

// route gives the path by which a wrapper has this connection open the remote that it wraps.
func (c *connection) route(wrapped string, depth int) string {
	parsed, err := fspath.Parse(wrapped)
	if err != nil || parsed.Name == "" {
		return wrapped
	}
	id := rand.Text()
	var failed error
	routes.Store(id, func(ctx context.Context, root string) (fs.Fs, error) {
		if failed != nil {
			return nil, failed // Crypt asks twice, which would be a second refused login.
		}
		backend, err := c.open(ctx, parsed.ConfigString+":"+root, depth)
		if err != nil && !errors.Is(err, fs.ErrorIsFile) {
			failed = err
			c.fail(err)
		}
		return backend, err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes = append(c.routes, id)
	return ":" + wrappedBackend + ",route=" + id + ":" + parsed.Path
}

// fail keeps the failure of the innermost layer.
func (c *connection) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failed == nil {
		c.failed = err
	}
}

// mapWrapped gives those of a backend's options that name other remotes, with each remote changed by change.
func mapWrapped(info *fs.RegInfo, config configmap.Getter, change func(path string) string) configmap.Simple {
	options := configmap.Simple{}
	if wrapped, _ := config.Get("remote"); wrapped != "" && info.Options.Get("remote") != nil {
		options["remote"] = change(wrapped)
	}
	var upstreams fs.SpaceSepList
	if list, _ := config.Get("upstreams"); upstreams.Set(list) != nil || len(upstreams) == 0 {
		return options
	}
	for i, upstream := range upstreams {
		if dir, wrapped, _ := strings.Cut(upstream, "="); info.Name == "combine" {
			upstreams[i] = dir + "=" + change(wrapped)
		} else {
			upstreams[i] = change(upstream)
		}
	}
	options["upstreams"] = upstreams.String()
	return options
}

// folderPath adds options to a path, and a slash, which says that it is a folder and so saves asking.
func folderPath(path string, options configmap.Simple) string {
	parsed, _ := fspath.Parse(path) // rclone has just parsed it.
	if parsed.Path != "" && !strings.HasSuffix(parsed.Path, "/") {
		parsed.Path += "/"
	}
	if len(options) > 0 {
		parsed.ConfigString += "," + options.String()
	}
	return parsed.ConfigString + ":" + parsed.Path
}

func tune(ctx context.Context) context.Context {
	ctx, options := fs.AddConfig(ctx)
	options.LowLevelRetries = 2     // Ten, the default, hold a refused S3 call for minutes.
	options.UseServerModTime = true // Otherwise S3 makes a request for each listed file.
	options.Transfers = wideParallel
	return ctx
}

// find gives the outermost layer of a kind.
func (c *connection) find(kind string) (layer, bool) {
	for _, l := range slices.Backward(c.layers) {
		if l.kind == kind {
			return l, true
		}
	}
	return layer{}, false
}

func (c *connection) has(kind string) bool {
	_, found := c.find(kind)
	return found
}

func (c *connection) close() {
	if c.stopFeed != nil {
		c.stopFeed()
	}
	for _, id := range c.routes {
		routes.Delete(id)
	}
	for _, l := range c.layers {
		cache.Unpin(l.backend)
		if shutdown := l.backend.Features().Shutdown; shutdown != nil {
			// In the background, because saying goodbye to a dead server can hang.
			go shutdown(context.Background()) //nolint:errcheck // Nothing depends on it.
		}
	}
}
