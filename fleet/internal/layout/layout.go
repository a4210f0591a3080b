// Package layout names the files and folders that fleet keeps in a machine's local folder. The packages
// below fleet, such as mailbox, name their own. Names are relative, with slashes.
package layout

import (
	"path"
)

// What a person may look at or edit.
const (
	Signal    = "SIGNAL.md"
	OwnPages  = "self"
	PeerPages = "fleet"
	Outbox    = "outbox"
)

// The folders that the watcher and self-dev arrange for themselves.
const (
	Watcher = "watcher"
	SelfDev = "selfdev"
)

// The keys and the state files. Each belongs to one package, which declares its format.
const (
	Key           = "keys/id_ed25519"
	State         = "state"
	Agents        = "state/agents.json"
	Connect       = "state/connect.json"
	Cycle         = "state/cycle.json"
	Ledger        = "state/ledger.json"
	Left          = "keys/left"
	Members       = "state/members.json"
	Notifications = "state/notify.json"
	OldSealingKey = "keys/age.key.old"
	Peers         = "state/peers.json"
	Poll          = "state/poll.json"
	ProtocolAck   = "state/protocol.ack"
	Published     = "state/machine.json"
	Rekeyed       = "state/rekeyed"
	Retired       = "state/retired.json"
	RevokedKey    = "keys/id_ed25519.revoked"
	Roster        = "state/roster.json"
	Schedule      = "state/schedule.json"
	Sealing       = "state/sealing"
	SealingKey    = "keys/age.key"
	Serial        = "state/serial.json"
	SignalRecord  = "state/signal.json"
	Timer         = "state/timer.json"
	Trust         = "state/trust.json"
	Wake          = "state/wake.json"
)

// The locks that guard work rather than one file.
const (
	MailLock    = "state/cycle.lock"
	MarkLock    = "state/serial.publishing.lock"
	NotifyLock  = "state/notify.running.lock"
	ParcelsLock = "state/parcels.lock"
)

// What a job's folder holds. See [Job].
const (
	JobLock   = "lock"
	JobIn     = "in"
	JobOut    = "out"
	JobWork   = "work"
	JobEvents = "events.v1.jsonl"
	JobReport = "report.json"
	JobLater  = "later.json"
	JobOutput = "output.json"
	// JobReceipts has the receipts of the jobs that it waits for, and JobLooks what was seen of their machines.
	JobReceipts = "receipts"
	JobLooks    = "looks.json"
)

// The files that each worker has. See [Worker].
const (
	WorkerLock   = ".lock"
	WorkerDue    = ".due"
	WorkerEvents = ".events.v1.jsonl"
	WorkerStderr = ".stderr"
)

// OwnPage is one of this machine's pages.
func OwnPage(page string) string { return path.Join(OwnPages, page) }

// PeerPage is the local copy of another machine's page.
func PeerPage(machine, page string) string { return path.Join(PeerPages, machine, page) }

// PeerSealing is what another machine last published of its sealing key.
func PeerSealing(machine string) string { return path.Join(Sealing, machine+".json") }

// CloserKey is the key that closes an invite which the recovery key made. The name has no other meaning.
func CloserKey(name string) string { return path.Join("keys", "closer-"+name) }

// Job is a file in the folder of the job with that key. The empty name gives the folder.
func Job(key, name string) string { return path.Join("jobs", key, name) }

// Worker is a file of the worker for a role.
func Worker(role, suffix string) string { return path.Join(State, "workers", role+suffix) }

// LockPatterns match the lock files of mail, jobs and the key.
func LockPatterns() []string {
	return []string{"state/*.lock", "state/sending/*", "keys/*.lock", Worker("*", WorkerLock), Job("*", JobLock)}
}
