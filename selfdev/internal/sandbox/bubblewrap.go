package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/internal/userpath"
)

// limitTasks sets the kernel's limit on threads and processes, which stops a fork bomb sooner than
// counting can, and runs the command. Shells spell the option differently, and a lower limit stays.
// Should memory run out between two measurements, the kernel is to end these processes first.
const limitTasks = `{ ulimit -u 8192 || ulimit -p 8192; echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$@"`

func (s *Sandbox) bubblewrapArguments(job Job) []string {
	// Root keeps its capabilities unless they are dropped, and could then remount what is read-only.
	arguments := []string{"--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"}
	dependencies := "--ro-bind"
	if job.SetUp {
		arguments, dependencies = append(arguments, "--share-net"), "--bind"
	}
	in := s.inside(job.Folders)
	arguments = append(arguments, "--bind", job.temp(), "/tmp")
	arguments = append(arguments, s.mounts()...)
	return append(arguments,
		"--bind", job.Run, in.Run, "--bind", job.Cache, in.Cache, dependencies, job.Dependencies, in.Dependencies,
		"--remount-ro", "/", "--chdir", in.Work(), "--", "/bin/sh", "-c", limitTasks, "sh")
}

// mounts shows each path read-only, and covers whatever is hidden in it, under every name that it has there.
func (s *Sandbox) mounts() (arguments []string) {
	var mounts [][]string // Each ends in its mount point.
	var bound []string
	hidden := s.hidden()
	for _, path := range s.shown() {
		inHidden := func(dir string) bool {
			return slices.ContainsFunc(hidden, func(h string) bool { return userpath.Within(h, resolved(dir)) && userpath.Within(resolved(path), h) })
		}
		if slices.ContainsFunc(bound, func(dir string) bool { return userpath.Within(path, dir) && !inHidden(dir) }) {
			continue
		}
		bound = append(bound, path)
		mounts = append(mounts, []string{"--ro-bind", path, path})
		for _, secret := range hidden {
			info, err := os.Stat(secret)
			if err != nil || !userpath.Within(secret, resolved(path)) {
				continue
			}
			relative, _ := filepath.Rel(resolved(path), secret) // It lies within.
			if at := filepath.Join(path, relative); info.IsDir() {
				mounts = append(mounts, []string{"--tmpfs", at})
			} else {
				mounts = append(mounts, []string{"--ro-bind", os.DevNull, at})
			}
		}
	}
	slices.SortStableFunc(mounts, func(a, b []string) int { return cmp.Compare(len(a[len(a)-1]), len(b[len(b)-1])) })
	return slices.Concat(mounts...)
}
