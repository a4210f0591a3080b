package statefile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Lock waits for the kernel lock on path, which dies with its holder.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	lock, err := lockFile(path)
	if err != nil {
		return nil, err
	}
	held, err := lock.TryLockContext(ctx, 3*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		held, _ = lock.TryLock() // On a busy computer, a short wait can be over before its first try.
	}
	if !held {
		return nil, explainLock(path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// TryLock is [Lock] without the wait: unlock is nil when another holds it.
func TryLock(path string) (unlock func(), err error) {
	lock, err := lockFile(path)
	if err != nil {
		return nil, err
	}
	if held, err := lock.TryLock(); !held {
		return nil, explainLock(path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// IsLocked reports whether another holds the lock at this moment.
func IsLocked(path string) (bool, error) {
	unlock, err := TryLock(path)
	if unlock != nil {
		unlock()
	}
	return unlock == nil && err == nil, err
}

// CheckLock fails if what lies at path cannot serve as a lock. It does not take the lock.
func CheckLock(path string) error {
	file, err := Open(path)
	if err == nil {
		err = file.Close()
	}
	if _, gone := os.Lstat(path); err == nil || gone != nil {
		return nil //nolint:nilerr // A lock that is missing is made when it is needed.
	}
	return fault.New(fault.Failed, "cannot open the lock %s: %w", path, err).Fix("Delete it: a lock holds no data.")
}

func explainLock(path string, err error) error {
	if err == nil {
		return nil
	}
	if unusable := CheckLock(path); unusable != nil {
		return unusable
	}
	return err
}

func lockFile(path string) (*flock.Flock, error) {
	return flock.New(path), os.MkdirAll(filepath.Dir(path), 0o700)
}

// Locked runs work under the lock that guards changes to path. Readers need none.
func Locked(path string, work func() error) error {
	unlock, err := Lock(context.Background(), path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	return work()
}
