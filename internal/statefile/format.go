package statefile

import (
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Format is the version of one kind of file, which holds a T as JSON. The package that owns the file declares it:
//
//	const peersFormat statefile.Format[peers] = 1
//
// Raise it when an older program would misread the file. That program then refuses the file and leaves it alone.
// A file of an older version is decoded as it is. If that is not enough, make *T a [Migrator].
type Format[T any] int

// Migrator is a state whose older versions need converting.
type Migrator interface {
	// Migrate fills the state from the JSON that an older version stored. The file changes at the next save.
	Migrate(version int, state []byte) error
}

type envelope[T any] struct {
	Format int `json:"format"`
	State  T   `json:"state"`
}

// Load reads what [Format.Save] wrote. A missing file gives the zero value and found false.
func (f Format[T]) Load(path string) (state T, found bool, err error) {
	data, err := ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state, false, nil
	}
	if err != nil {
		return state, false, err
	}
	state, err = f.decode(path, data)
	return state, true, err
}

func (f Format[T]) decode(path string, data []byte) (T, error) {
	var none T
	var file envelope[T]
	err := json.Unmarshal(data, &file)
	if file.Format > int(f) {
		return none, fault.New(fault.NewerFormat, "%s has format %d, and this Fleetpost reads format %d", path, file.Format, f).
			Fix("Upgrade Fleetpost on this machine. The file was left untouched.")
	}
	if migrator, ok := any(&file.State).(Migrator); ok && file.Format >= 1 && file.Format < int(f) {
		var old envelope[json.RawMessage]
		_ = json.Unmarshal(data, &old) // The version was read, so this is valid JSON.
		file.State = none
		err = migrator.Migrate(old.Format, old.State)
	}
	if err != nil || file.Format < 1 {
		return none, damaged(path)
	}
	return file.State, nil
}

func damaged(path string) error {
	return fault.New(fault.Damaged, "%s is not a Fleetpost state file", path).Fix("Move it away, and it is started anew.")
}

// Save replaces path with state, under this version.
func (f Format[T]) Save(path string, state T) error {
	data, err := json.Marshal(&envelope[T]{int(f), state})
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'))
}
