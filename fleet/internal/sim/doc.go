// Package sim is a seeded simulation of a fleet on a misbehaving drive. All of it is tests.
//
// Each command is the real code of package fleet, run as a "process" in a synctest bubble with
// its machine's clock. A process stops at every request. The seed decides which process goes
// on, which of its requests is served, and what goes wrong, so a seed always runs the same way.
// Most seeds also have one kind of upheaval: restored backups, clones, a clock a year off, or damaged files.
// Mail is sealed, except to machines with SEAL=off. That setting changes, and sealing keys and descriptors get lost.
// Rollouts have a scenario of their own, over a watcher that runs no process.
// When the faults have stopped and the fleet has come to rest, the invariants are checked.
//
//	go test ./fleet/internal/sim                                  # the quick set
//	go test ./fleet/internal/sim -run Seeds -from 4711 -seeds 1 -v # one seed, with its trace
//	go run ./fleet/internal/sim/safeguards                        # each safeguard is missed when taken out
package sim
