package gateway

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/logfile"
)

const auditFormat = 1

func auditLog(path string) logfile.Log { return logfile.Log{Path: path, Files: 8, FileBytes: 16 << 20} }

// Outcome is how a call ended.
type Outcome string

// A refusal comes from a check or a guard, and a failure from the work itself.
const (
	OK      Outcome = "ok"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
)

// Entry is one call in the audit log. Its text is masked, short, and safe to print.
type Entry struct {
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	Task  string    `json:"task,omitempty"`
	Tool  string    `json:"tool"`
	// Arguments has a long value as its beginning, size and hash.
	Arguments    map[string]string `json:"arguments,omitempty"`
	Outcome      Outcome           `json:"outcome"`
	Code         fault.Code        `json:"code,omitempty"`
	Message      string            `json:"message,omitempty"`
	Milliseconds int64             `json:"milliseconds"`
	// Protected marks a refusal to change a protected path.
	Protected bool `json:"protected,omitempty"`
}

type auditLine struct {
	Format int `json:"format"`
	Entry
}

// audited runs a call, masks what comes of it and records it.
func (g *Gateway) audited(tool string, arguments json.RawMessage, call func() (Result, error)) (Result, error) {
	began := time.Now()
	var result Result
	log, err := openAudit(g.options.AuditFile)
	if err == nil {
		defer log.Close()
		err = func() (err error) {
			defer fault.Recover(&err)
			result, err = call()
			return err
		}()
	}
	entry := g.describe(began, tool, arguments, result, err)
	if log != nil {
		if failure := appendEntry(log, entry); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s ended as %s, but the audit log cannot be written: %w", entry.Tool, entry.Outcome, failure))
		}
	}
	if g.options.Observe != nil {
		g.options.Observe(entry)
	}
	if err != nil {
		return Result{}, g.maskError(err)
	}
	return g.maskResult(result), nil
}

func openAudit(path string) (*os.File, error) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // Opening reports it.
	log, err := auditLog(path).Open()
	if err != nil {
		return nil, fault.New(fault.Failed, "the audit log cannot be opened, so no tool may run: %w", err).
			Fix("Check that path's permissions and the free space.")
	}
	return log, nil
}

// appendEntry makes one write, so that the lines of several processes never mix.
func appendEntry(log *os.File, entry Entry) error {
	line, err := encode(auditLine{auditFormat, entry})
	if err != nil {
		return err
	}
	if info, err := log.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		if _, err := log.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			line = append([]byte("\n"), line...) // A crash cut the last line short.
		}
	}
	_, err = log.Write(append(line, '\n'))
	return err
}

// AuditQuery chooses entries. The zero value chooses all.
type AuditQuery struct {
	Task        string
	Since       time.Time
	RefusedOnly bool
	// Last keeps only that many of the newest.
	Last int
}

// Audit is a part of the audit log, oldest first.
type Audit struct {
	Entries []Entry `json:"entries"`
	// Earlier counts the entries that [AuditQuery.Last] left out, and Damaged the lines that cannot be read.
	Earlier int `json:"earlier,omitempty"`
	Damaged int `json:"damaged,omitempty"`
}

// ReadAudit reads the log at path, with its older files. A missing one is empty.
func ReadAudit(path string, query AuditQuery) (Audit, error) {
	audit := Audit{Entries: []Entry{}}
	for _, file := range slices.Backward(auditLog(path).Paths()) {
		if err := audit.read(file, query); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return audit, err
		}
	}
	return audit, nil
}

func (audit *Audit) read(path string, query AuditQuery) error {
	log, err := os.Open(path)
	if err != nil {
		return err
	}
	defer log.Close()
	for lines := bufio.NewReader(log); ; {
		data, err := lines.ReadBytes('\n')
		if err != nil && err != io.EOF {
			return err
		}
		if len(data) == 0 {
			return nil
		}
		var line auditLine
		switch err := json.Unmarshal(data, &line); {
		case len(data) == 1:
		case line.Format > auditFormat:
			return fault.New(fault.NewerFormat, "%s has entries of format %d, and this Fleetpost reads format %d", path, line.Format, auditFormat).
				Fix("Upgrade Fleetpost on this machine.")
		case err != nil || line.Format < 1:
			audit.Damaged++
		case query.chooses(line.Entry):
			audit.Entries = append(audit.Entries, line.Entry)
			if query.Last > 0 && len(audit.Entries) > query.Last {
				audit.Entries, audit.Earlier = audit.Entries[1:], audit.Earlier+1
			}
		}
	}
}

func (q AuditQuery) chooses(entry Entry) bool {
	return (q.Task == "" || q.Task == entry.Task) && !entry.Time.Before(q.Since) && (!q.RefusedOnly || entry.Outcome == Refused)
}
