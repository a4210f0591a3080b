package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/watcher/internal/datadir"
)

func (s site) data() datadir.Store { return datadir.Of(s.root, s.Service) }

func (s site) seeds() string { return datadir.Seeds(s.root, s.Artifact) }

func (s site) makeData(ctx context.Context) error {
	for _, mount := range s.Settings.Mounts() {
		if err := s.data().Make(ctx, mount, s.seeds(), s.Settings.Container != nil); err != nil {
			return fmt.Errorf("making the data directory %s: %w", mount.Path, err)
		}
	}
	return nil
}

// linkData puts a link in the place of each data directory. What the build has there becomes its seed.
func (p process) linkData() error {
	build, err := os.OpenRoot(p.dir())
	if err != nil {
		return err
	}
	defer build.Close()
	for _, mount := range p.Settings.Mounts() {
		path := mount.Path
		err := p.setSeedAside(build, path)
		if err == nil {
			err = errors.Join(build.RemoveAll(path), build.MkdirAll(filepath.Dir(path), 0o755), build.Symlink(p.data().Dir(mount.Entry), path))
		}
		if err != nil {
			return fmt.Errorf("linking the data directory %s: %w", path, err)
		}
	}
	return nil
}

func (p process) setSeedAside(build *os.Root, entry string) error {
	switch info, err := build.Lstat(entry); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return errors.New("it is a file, and `data` lists directories, so list the one that holds it")
	case !info.IsDir():
		return nil
	}
	seed := filepath.Join(p.seeds(), entry)
	if err := os.MkdirAll(filepath.Dir(seed), 0o700); err != nil {
		return err
	}
	return os.Rename(filepath.Join(p.dir(), entry), seed)
}

// seedContainer is never started. Files can be copied only from a container, not from an image.
func (c container) seedContainer() string { return c.namespace() + "-seed-" + c.Artifact }

// copySeeds takes what the image has in the data directories, which their mounts will cover.
func (c container) copySeeds(ctx context.Context) error {
	if len(c.Settings.Mounts()) == 0 {
		return nil
	}
	defer c.removeSeedContainer(context.WithoutCancel(ctx))
	if _, err := c.docker(ctx, "create", "--name", c.seedContainer(), c.image(), "none"); err != nil {
		return err
	}
	for _, mount := range c.Settings.Mounts() {
		seed := filepath.Join(c.seeds(), mount.Path)
		if err := os.MkdirAll(seed, 0o700); err != nil {
			return err
		}
		var said strings.Builder
		err := c.stream(ctx, &said, "cp", c.seedContainer()+":"+filepath.Join("/", mount.Path)+"/.", seed)
		// Engines word a missing path differently. It is the failure that copies nothing while the container is there.
		if copied, _ := os.ReadDir(seed); err != nil && len(copied) == 0 {
			_, err = c.docker(ctx, "container", "inspect", c.seedContainer())
		}
		if err != nil {
			return fmt.Errorf("copying %s from the image: %w %s", mount.Path, err, said.String())
		}
	}
	return nil
}

func (c container) removeSeedContainer(ctx context.Context) {
	if len(c.Settings.Mounts()) > 0 {
		_, _ = c.docker(ctx, "rm", "--force", "--volumes", c.seedContainer()) // One is left only by a kill.
	}
}

// mountData gives the options that mount the data directories.
func (c container) mountData(ctx context.Context) (options []string, err error) {
	for _, mount := range c.Settings.Mounts() {
		options = append(options, "--mount", "type=bind,"+csvField("source="+c.data().Dir(mount.Entry))+","+csvField("target="+filepath.Join("/", mount.Path)))
	}
	return options, c.makeData(ctx)
}

func csvField(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
