package statefile

import (
	"bytes"
	"sync"
)

// Cache spares decoding a large file again and again. It reads the file every time and
// compares the bytes, so it is never out of date. The zero value is ready for concurrent use.
type Cache[T any] struct {
	mu    sync.Mutex
	data  []byte
	state T
}

// Loader gives a [Format.Load] that goes through the cache. Its caller gets what clone makes of
// the state, which must share nothing that it will change.
func (c *Cache[T]) Loader(format Format[T], clone func(T) T) func(path string) (state T, found bool, err error) {
	return func(path string) (T, bool, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		data, err := ReadFile(path)
		if err != nil {
			return format.Load(path) // It says what is wrong.
		}
		if c.data == nil || !bytes.Equal(data, c.data) {
			state, err := format.decode(path, data)
			if err != nil {
				return state, true, err
			}
			c.data, c.state = data, state
		}
		return clone(c.state), true, nil
	}
}
