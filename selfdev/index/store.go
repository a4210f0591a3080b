package index

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	// format changes with the layout, and with how words are found.
	format = 2
	header = "fleetpost-index %d %08x\n"
)

// stored is the index on disk, after a line with its format and checksum.
type stored struct {
	Dir     string
	Files   []file
	History history
}

// load gives an empty index for a missing, older or damaged file: all of it can be made again.
func load(path string) (stored, error) {
	data, err := statefile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored{}, nil
	}
	if err != nil {
		return stored{}, err
	}
	var version int
	var sum uint32
	rest := bytes.NewBuffer(data)
	_, _ = fmt.Fscanf(rest, header, &version, &sum) // What it cannot read stays zero.
	if version > format {
		return stored{}, fault.New(fault.NewerFormat, "%s has format %d, and this Fleetpost reads format %d", path, version, format).
			Fix("Upgrade Fleetpost, or delete the file to have it made again. It was left untouched.")
	}
	var index stored
	if intact := version == format && sum == crc32.ChecksumIEEE(rest.Bytes()) && gob.NewDecoder(rest).Decode(&index) == nil; intact {
		return index, nil
	}
	return stored{}, nil
}

func save(path string, index stored) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(index); err != nil {
		return err
	}
	return statefile.Write(path, append(fmt.Appendf(nil, header, format, crc32.ChecksumIEEE(body.Bytes())), body.Bytes()...))
}

// carryOver fills in the files that have not changed, and returns the others.
func (s stored) carryOver(dir string, files []file) (stale []*file) {
	before := make(map[string]*file, len(s.Files))
	for i := range s.Files {
		before[s.Files[i].Path] = &s.Files[i]
	}
	for i := range files {
		f := &files[i]
		if old := before[f.Path]; old != nil && s.Dir == dir && old.Size == f.Size && old.Modified == f.Modified && f.Modified != 0 {
			*f = *old
		} else {
			stale = append(stale, f)
		}
	}
	return stale
}

func (s stored) byHash() map[[sha256.Size]byte]content {
	known := make(map[[sha256.Size]byte]content, len(s.Files))
	for _, f := range s.Files {
		known[f.Hash] = f.Content
	}
	return known
}
