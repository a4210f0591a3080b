package runtimes

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/scratch"
)

// image is our own tag, so that a ready image stays what was planned when its name moves on.
func (c container) image() string { return c.namespace() + ":" + c.Artifact }

func (c container) Build(ctx context.Context, source string, output io.Writer) (string, error) {
	var err error
	if ready := c.Settings.Container.Image; ready == "" {
		err = c.buildImage(ctx, source, output)
	} else {
		err = c.tagImage(ctx, ready, output)
	}
	if err == nil {
		err = c.copySeeds(ctx)
	}
	if err != nil {
		return "", err
	}
	return c.Digest(ctx)
}

// tagImage pulls a ready image only if the engine lacks it.
func (c container) tagImage(ctx context.Context, ready string, output io.Writer) error {
	if _, err := c.docker(ctx, "tag", "--", ready, c.image()); err == nil {
		return nil
	}
	if err := c.stream(ctx, output, "pull", "--", ready); err != nil {
		return err
	}
	_, err := c.docker(ctx, "tag", "--", ready, c.image())
	return err
}

func (c container) buildImage(ctx context.Context, source string, output io.Writer) error {
	folder := filepath.Join(source, c.Settings.Path)
	path := filepath.Join(folder, cmp.Or(c.Settings.Container.Dockerfile, "Dockerfile"))
	file, err := readDockerfile(path)
	if err != nil {
		return err
	}
	arguments := file.proxyArguments(output)
	if file.declares(commitVariable) {
		arguments = append(arguments, commitAssignment(source))
	}
	// Otherwise `COPY . .` would put the history in the image, and never be cached.
	if !file.usesGit() {
		gitDirs, err := findGitDirs(source)
		if err != nil {
			return err
		}
		if err := removeGitDirs(source, gitDirs); err != nil {
			return err
		}
	}
	// An argument is named only. Its value reaches docker through the environment, never the command line.
	args := []string{"build", "--force-rm", "--tag", c.image(), "--file", path}
	for _, argument := range arguments {
		name, _, _ := strings.Cut(argument, "=")
		args = append(args, "--build-arg", name)
	}
	c.Host = slices.Concat(c.Host, arguments)
	return c.stream(ctx, output, append(args, folder)...)
}

func (c container) Digest(ctx context.Context) (string, error) {
	return c.docker(ctx, "images", "--quiet", "--no-trunc", c.image())
}

func (c container) Present(ctx context.Context) (bool, error) {
	digest, err := c.Digest(ctx)
	return digest != "", err
}

func (c container) Discard(ctx context.Context) error {
	if err := scratch.Remove(c.seeds()); err != nil {
		return err
	}
	if present, err := c.Present(ctx); !present {
		return err
	}
	c.removeSeedContainer(ctx)
	if _, err := c.docker(ctx, "rmi", c.image()); err != nil {
		return err
	}
	left, err := c.docker(ctx, "images", "--quiet", c.namespace())
	if err == nil && left == "" {
		c.removeNetworks(ctx)
	}
	return err
}
