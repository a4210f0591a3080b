package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const (
	// afterArg has a job's conditions. It is among the arguments, so that a release which would ignore them refuses the job.
	afterArg = "after"
	// maxEarlier is how many jobs one can wait for. Naming them takes most of a letter's front matter.
	maxEarlier = 500
)

// condition names jobs that must succeed first: one, or those of a group. Or it names a wave, of which enough must be proven.
type condition struct {
	Jobs []earlierJob `json:"jobs,omitempty"`
	// Wave is the digest of a [waveList], and Need how many of its jobs are enough.
	Wave string `json:"wave,omitempty"`
	Need int    `json:"need,omitempty"`
	// KeepUntil is the last day on which their receipts are kept.
	KeepUntil string `json:"keep_until"`
	// Folders puts each job's files under the name of its machine.
	Folders bool `json:"folders,omitempty"`

	// secret opens their receipts. It travels outside the arguments, which people and agents get to see.
	secret string
	// key parses it once for all the jobs, which takes longer than opening a receipt.
	key func() (*sealing.Key, error)
}

type earlierJob struct {
	Machine string `json:"machine"`
	Key     string `json:"key"`
	Digest  string `json:"digest"`
}

func (c condition) receiptName(job earlierJob) string {
	if c.Wave != "" {
		return mailbox.VerdictName(c.KeepUntil, job.Digest)
	}
	return mailbox.ReceiptName(c.KeepUntil, job.Digest)
}

func (c condition) listName() string { return mailbox.WaveName(c.KeepUntil, c.Wave) }

// word is what it asks of each job.
func (c condition) word() string {
	if c.Wave != "" {
		return "verdict"
	}
	return "receipt"
}

// open reads a file among a machine's receipts.
func (c condition) open(ctx context.Context, visit *mailbox.Visit, machine, name string) ([]byte, error) {
	key, err := c.key()
	if err != nil {
		return nil, errors.New("the job has no key that could open it")
	}
	return visit.ReadReceipt(ctx, machine, name, key)
}

func (c condition) isWellFormed() bool {
	if c.Wave != "" {
		return len(c.Jobs) == 0 && c.Need > 0 && mailbox.IsReceiptName(c.listName())
	}
	return len(c.Jobs) > 0 && c.Need == 0 && c.areWellFormed(c.Jobs)
}

func (c condition) areWellFormed(jobs []earlierJob) bool {
	return !slices.ContainsFunc(jobs, func(job earlierJob) bool {
		return machinename.Check(job.Machine) != nil || job.Key == "" || !mailbox.IsReceiptName(c.receiptName(job))
	})
}

// addConditions makes an order wait for those jobs.
func addConditions(o *letter.Order, conditions []condition) error {
	if len(conditions) == 0 {
		return nil
	}
	var args map[string]json.RawMessage
	if err := json.Unmarshal(o.Args.RawMessage, &args); err != nil {
		return err
	}
	for _, c := range conditions {
		o.AfterKeys = append(o.AfterKeys, c.secret)
	}
	after, err := json.Marshal(conditions)
	if err != nil {
		return err
	}
	args[afterArg] = after
	o.Args.RawMessage, err = json.Marshal(args)
	return err
}

// splitArgs separates the arguments of a job's kind from its conditions, which it reads as strictly.
func splitArgs(o letter.Order) (own json.RawMessage, conditions []condition, err error) {
	var args map[string]json.RawMessage
	if bytes.Contains(o.Args.RawMessage, []byte(`"`+afterArg+`"`)) {
		_ = json.Unmarshal(o.Args.RawMessage, &args) // The job's kind refuses arguments that are no object.
	}
	if args[afterArg] == nil {
		return o.Args.RawMessage, nil, nil
	}
	if err := DecodeStrictly(args[afterArg], &conditions); err != nil {
		return nil, nil, err
	}
	if len(conditions) == 0 || len(conditions) != len(o.AfterKeys) {
		return nil, nil, errors.New("each condition in after needs its key in after_keys")
	}
	for i, c := range conditions {
		conditions[i].secret = o.AfterKeys[i]
		conditions[i].key = sync.OnceValues(func() (*sealing.Key, error) { return sealing.ParseKey(o.AfterKeys[i]) })
		if !c.isWellFormed() {
			return nil, nil, errors.New("a condition in after lacks a machine, a key, a digest or keep_until")
		}
	}
	if countEarlier(conditions) > maxEarlier {
		return nil, nil, fmt.Errorf("it waits for more than %d jobs", maxEarlier)
	}
	delete(args, afterArg)
	own, err = json.Marshal(args)
	return own, conditions, err
}

// conditionsOf gives none for a job whose arguments cannot be read. Such a job is refused.
func conditionsOf(o letter.Order) []condition {
	_, conditions, _ := splitArgs(o)
	return conditions
}

func countEarlier(conditions []condition) (count int) {
	for _, c := range conditions {
		count += max(len(c.Jobs), 1)
	}
	return count
}

func waitsForMachine(o letter.Order, machine string) bool {
	return slices.ContainsFunc(conditionsOf(o), func(c condition) bool {
		return slices.ContainsFunc(c.Jobs, func(job earlierJob) bool { return job.Machine == machine })
	})
}
