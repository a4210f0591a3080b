// Package rolloutbench has only `scripts/bench rollout`, which counts the requests of a rollout to 1,000 machines.
// It is not in scripts/benchmarks because its stand-in for the watcher is a kind of job, and those are internal.
package rolloutbench
