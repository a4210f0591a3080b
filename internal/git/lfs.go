package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// The pointer's form, its size and the store's layout are those of Git LFS's docs/spec.md.
const maxPointerBytes = 1023

var pointerText = lazyregexp.New(`\A\s*version https://(?:git-lfs|hawser)\.github\.com/spec/v1\s+((?:ext-.*\s+)*)oid sha256:([0-9a-f]{64})\s+size (\d{1,18})\s*\z`)

// pointer is a checked-out file that stands for LFS content.
type pointer struct {
	Conversion
	file, oid string
	size      int64
}

// writeLFS puts their content in the place of pointers. As in a clone, a file that is no pointer stays.
func (c checkout) writeLFS(ctx context.Context, files []Conversion) error {
	var pointers []pointer
	var paths strings.Builder
	for _, file := range files {
		p, found, err := c.readPointer(file)
		if err != nil {
			return err
		}
		if found {
			pointers = append(pointers, p)
			paths.WriteString(p.Path + "\x00")
		}
	}
	if len(pointers) == 0 {
		return nil
	}
	if err := c.ensureLFS(ctx, pointers); err != nil {
		return err
	}
	// Without the filter, git would take the content for a change, and `git checkout .` would bring the pointer back.
	for _, mark := range []string{"--assume-unchanged", "--skip-worktree"} {
		if err := c.throwaway().Stream(ctx, strings.NewReader(paths.String()), nil, "update-index", mark, "-z", "--stdin"); err != nil {
			return err
		}
	}
	for _, p := range pointers {
		if err := c.replacePointer(p); err != nil {
			return fmt.Errorf("cannot write the Git LFS file %q: %w", c.prefix+p.Path, err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c checkout) readPointer(file Conversion) (p pointer, found bool, err error) {
	at, err := c.locate(file.Path)
	if err != nil {
		return p, false, err
	}
	info, err := os.Stat(at)
	if err != nil || info.Size() > maxPointerBytes {
		return p, false, err
	}
	text, err := os.ReadFile(at)
	parts := pointerText.FindStringSubmatch(string(text))
	if parts == nil {
		return p, false, err
	}
	if parts[1] != "" {
		return p, false, fault.New(fault.Refused, "the Git LFS file %q needs an LFS extension, which is a program that is not run here", c.prefix+file.Path).
			Fix("Commit the file without the extension.")
	}
	size, _ := strconv.ParseInt(parts[3], 10, 64) // The pattern bounds it.
	return pointer{file, at, parts[2], size}, true, nil
}

func (c checkout) lfsStore() string { return filepath.Join(c.store.Dir, "lfs") }

func (c checkout) lfsObject(p pointer) string {
	return filepath.Join(c.lfsStore(), "objects", p.oid[:2], p.oid[2:4], p.oid)
}

func (c checkout) missing(pointers []pointer) []pointer {
	return slices.DeleteFunc(slices.Clone(pointers), func(p pointer) bool {
		info, err := os.Stat(c.lfsObject(p))
		return p.size == 0 || err == nil && info.Size() == p.size
	})
}

// ensureLFS fetches what the store lacks.
func (c checkout) ensureLFS(ctx context.Context, pointers []pointer) error {
	unlock, err := statefile.Lock(ctx, c.lfsStore()+".fetching")
	if err != nil {
		return err
	}
	defer unlock()
	if missing := c.missing(pointers); len(missing) > 0 {
		err = c.fetchLFS(ctx, missing)
	}
	pointers = c.missing(pointers)
	if len(pointers) == 0 {
		return nil
	}
	if err == nil {
		err = fault.New(fault.NotFound, "git-lfs did not deliver it").Fix("Run `git lfs push --all origin` where the file was committed.")
	}
	name := strconv.Quote(c.prefix + pointers[0].Path)
	if len(pointers) > 1 {
		name += fmt.Sprintf(" and %d more", len(pointers)-1)
	}
	return fmt.Errorf("cannot fetch the Git LFS file %s: %w", name, err)
}

// fetchLFS runs git-lfs in the store, which has no HEAD, so that it reads no .lfsconfig by itself.
func (c checkout) fetchLFS(ctx context.Context, pointers []pointer) error {
	from, options, err := c.lfsOrigin(ctx)
	if err != nil {
		return err
	}
	if err := c.store.Run(ctx, "lfs", "version"); ExitCode(err) > 0 {
		return fault.New(fault.Failed, "git-lfs is not installed").Fix("Install Git LFS, whose package is usually called git-lfs.")
	}
	// This outranks the user's own setting. On the command line it would also apply to a remote that is a path.
	if err := errors.Join(statefile.Remove(filepath.Join(c.store.Dir, "config.lock")), c.store.Run(ctx, "config", "lfs.storage", "lfs")); err != nil {
		return err
	}
	commit, err := c.commitOf(ctx, pointers)
	if err != nil {
		return err
	}
	c.Fetching(fmt.Sprintf("Git LFS content (files: %d)", len(pointers)))
	_, err = c.store.reach(ctx, from.remote(), append(options, "-c", "lfs.fetchrecentalways=false", "lfs", "fetch", "--include=", "--exclude=", "origin", commit))
	if fault.Is(err, fault.Unreachable) {
		return fault.From(err).Fix("Check the network and the token, and that the content was pushed: `git lfs push --all origin`.")
	}
	return err
}

// lfsOrigin takes the server's address from .lfsconfig, and nothing else.
func (c checkout) lfsOrigin(ctx context.Context) (from origin, options []string, err error) {
	own, err := c.store.settingsIn(ctx, c.Commit, ".lfsconfig")
	if err != nil {
		return from, nil, err
	}
	var general, forOrigin string
	for _, s := range own {
		switch s.key {
		case "lfs.url":
			general = s.value
		case "remote.origin.lfsurl":
			forOrigin = s.value
		}
	}
	address := cmp.Or(general, forOrigin)
	if address == "" {
		return c.origin, []string{"-c", "remote.origin.url=" + c.origin.address}, c.origin.unusable
	}
	from = c.origin.named(address, ".lfsconfig")
	return from, []string{"-c", "remote.origin.url=" + from.address, "-c", "lfs.url=" + from.address}, from.unusable
}

// commitOf makes a commit of these pointers alone, since git-lfs fetches by commit and its patterns cannot name every path.
func (c checkout) commitOf(ctx context.Context, pointers []pointer) (string, error) {
	var listing strings.Builder
	for i, p := range pointers {
		fmt.Fprintf(&listing, "100644 blob %s\t%d\n", p.ID, i)
	}
	tree, err := c.store.Feed(ctx, listing.String(), "mktree")
	if err != nil {
		return "", err
	}
	return c.store.Output(ctx, "-c", "user.name=Fleetpost", "-c", "user.email=lfs@fleetpost.invalid", "commit-tree", "-m", "LFS", tree)
}

func (c checkout) replacePointer(p pointer) error {
	file, err := os.OpenFile(p.file, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	if p.size > 0 {
		err = copyLFSObject(file, c.lfsObject(p), p.oid)
	}
	return errors.Join(err, file.Close())
}

func copyLFSObject(to io.Writer, object, oid string) error {
	file, err := os.Open(object)
	if err != nil {
		return err
	}
	sum := sha256.New()
	_, copyErr := io.Copy(io.MultiWriter(to, sum), file)
	if err := errors.Join(copyErr, file.Close()); err != nil || hex.EncodeToString(sum.Sum(nil)) == oid {
		return err
	}
	return errors.Join(fault.New(fault.Damaged, "the copy on this machine was damaged").Fix("Try again, which fetches a new copy."), os.Remove(object))
}
