//go:build !removable

package safeguard

// Removed is always false in a normal build, so the compiler drops the code that depends on it.
func Removed(Name) bool { return false }
