package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"
)

const (
	// minFileSize makes a flood of empty files count.
	minFileSize = 4 << 10
	// maxDepth bounds the folders that a measurement holds open.
	maxDepth = 200
	// plenty stands for free space that the system does not tell.
	plenty Size = math.MaxInt64
)

func freeDisk(dir string) Size {
	usage, err := disk.Usage(dir)
	if err != nil {
		return plenty
	}
	return Size(usage.Free)
}

func freeMemory() Size {
	machine, err := mem.VirtualMemory()
	if err != nil {
		return plenty
	}
	return Size(machine.Available + machine.SwapFree)
}

// storedIn measures folders that may be changing. It is not complete if one in them cannot be read.
func storedIn(ctx context.Context, dirs ...string) (size Size, complete bool) {
	var t tally
	for _, dir := range dirs {
		root, err := os.OpenRoot(dir)
		if t.ok(err) {
			t.addFolder(ctx, root, 0)
		}
	}
	return t.size, !t.incomplete
}

type tally struct {
	size       Size
	incomplete bool
}

// ok notes an error that hides something. A file that has gone meanwhile does not.
func (t *tally) ok(err error) bool {
	if errors.Is(err, fs.ErrPermission) {
		t.incomplete = true
	}
	return err == nil
}

// addFolder closes dir. It goes by handles, so that no link leads it out and no path is too long.
func (t *tally) addFolder(ctx context.Context, dir *os.Root, depth int) {
	defer dir.Close()
	if depth > maxDepth {
		t.incomplete = true
		return
	}
	listing, err := dir.Open(".")
	if !t.ok(err) {
		return
	}
	defer listing.Close()
	for ctx.Err() == nil {
		names, err := listing.Readdirnames(1000)
		if errors.Is(err, io.EOF) || !t.ok(err) {
			return
		}
		for _, name := range names {
			t.addEntry(ctx, dir, name, depth)
		}
	}
}

func (t *tally) addEntry(ctx context.Context, dir *os.Root, name string, depth int) {
	info, err := dir.Lstat(name)
	if !t.ok(err) {
		return
	}
	t.size += max(allocated(info), minFileSize)
	if !info.IsDir() {
		return
	}
	// With "/." the open fails, and does not wait, if a pipe has taken the folder's place.
	inner, err := dir.OpenRoot(name + "/.")
	if t.ok(err) {
		t.addFolder(ctx, inner, depth+1)
	}
}

// processesOf lists the processes of the run that carries mark: this process's child, the
// orphans that no namespace holds, and all that descend from those.
func processesOf(mark string) []int32 {
	all, _ := process.Pids() // Where they cannot be listed, the other limits still hold.
	children := make(map[int32][]int32)
	for _, pid := range all {
		if parent, err := parentOf(pid); err == nil && parent != pid {
			children[parent] = append(children[parent], pid)
		}
	}
	roots := slices.Concat(children[int32(os.Getpid())], children[1])
	slices.Sort(roots)
	tree := slices.DeleteFunc(slices.Compact(roots), func(pid int32) bool {
		environment, _ := (&process.Process{Pid: pid}).Environ() // One that has ended is not the run.
		return !slices.ContainsFunc(environment, func(entry string) bool { return strings.HasSuffix(entry, "="+mark) })
	})
	for i := 0; i < len(tree); i++ {
		pid := tree[i]
		tree = append(tree, children[pid]...)
		delete(children, pid)
	}
	return tree
}
