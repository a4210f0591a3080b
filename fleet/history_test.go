package fleet_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func (m *machine) history(query fleet.HistoryQuery) fleet.History {
	m.t.Helper()
	history, err := m.Mail.History(query)
	testkit.Must(m.t, err)
	return history
}

func topicsOf(history fleet.History) (topics []string) {
	for _, thread := range history.Threads {
		for _, past := range thread.Letters {
			topics = append(topics, past.Topic)
		}
	}
	return topics
}

func TestHistoryFindsLettersOffline(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	server := r.join("server")
	desktop.plant("old.md", signedBy(laptop, "laptop", func(h *letter.Header) {
		h.Created = time.Date(2020, 5, 17, 12, 0, 0, 0, time.UTC)
		h.Topic, h.Expires = "Long ago", h.Created.Add(time.Hour)
	}))
	build, backup := desktop.send("all", "Build"), server.send("desktop", "Backup")
	laptop.sync()
	answer := laptop.reply(build.ID, "The INSTALLER is signed. Café, 日本語のテスト.")
	desktop.sync()
	desktop.handle(backup.ID, answer.ID)
	r.Refuse()
	desktop.send("laptop", "Offline")

	for query, want := range map[fleet.HistoryQuery]string{
		{}:                                     "Long ago,Build,Re: Build,Backup,Offline",
		{Words: "signed installer"}:            "Re: Build",
		{Words: "installer backup"}:            "",
		{Words: "CAFE\u0301 テスト"}:              "Re: Build",
		{Words: "euros"}:                       "Long ago",
		{Words: "offl"}:                        "Offline",
		{Words: "deliveries"}:                  "", // A word of the stored records, and of no letter.
		{Words: backup.ID}:                     "Backup",
		{Machine: "server"}:                    "Build,Backup",
		{State: "handled"}:                     "Re: Build,Backup",
		{State: "queued"}:                      "Offline",
		{State: "expired"}:                     "Long ago",
		{State: "answered", Machine: "laptop"}: "Build",
		{State: "answered", Machine: "server"}: "",
		{Since: "1d"}:                          "Build,Re: Build,Backup,Offline",
		{Since: "2020-05-01", Before: "1d"}:    "Long ago",
		{Before: "2020-05-01"}:                 "",
		{Thread: answer.ID[:8]}:                "Build,Re: Build",
	} {
		got := topicsOf(desktop.history(query))
		holds(t, want, got, strings.FieldsFunc(want, func(r rune) bool { return r == ',' })...)
	}

	thread := desktop.history(fleet.HistoryQuery{Thread: build.ID}).Threads[0].Letters
	equal(t, "the thread's order", thread[0].Direction+" "+thread[1].Direction, "sent received")
	equal(t, "each recipient's state", [2]mailbox.State{thread[0].States["laptop"], thread[0].States["server"]}, [2]mailbox.State{mailbox.Answered, mailbox.Pending})
	first, last := desktop.history(fleet.HistoryQuery{Page: fleet.Page{Limit: 3}}), desktop.history(fleet.HistoryQuery{Page: fleet.Page{Offset: 3}})
	equal(t, "totals and the next page", [3]int{first.Total, first.TotalLetters, first.NextOffset}, [3]int{4, 5, 3})
	holds(t, "the oldest thread", topicsOf(last), "Long ago")

	for query, code := range map[fleet.HistoryQuery]fault.Code{
		{State: "mislaid"}: fault.BadInput, {Since: "soon"}: fault.BadInput, {Before: "03/04/2020"}: fault.BadInput,
		{Machine: "laptp"}: fault.UnknownMachine, {Thread: "nothing"}: fault.NotFound, {Page: fleet.Page{Limit: -1}}: fault.BadInput,
	} {
		_, err := desktop.Mail.History(query)
		refused(t, err, code)
	}
}

func TestHistorySurvivesALineCutShort(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	before, after := laptop.send("desktop", "Before"), laptop.send("desktop", "After")
	desktop.sync()
	desktop.handle(before.ID)
	log := desktop.local("state/history.v1.log")
	whole := testkit.ReadFile(t, log)
	testkit.Must(t, os.WriteFile(log, []byte(whole+whole+whole[:len(whole)/3]), 0o600))
	desktop.handle(after.ID)
	holds(t, "letters", topicsOf(desktop.history(fleet.HistoryQuery{State: "handled"})), "Before", "After")
}

func TestAJobCancelledBeforeItLeftIsWithdrawn(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	r.Refuse()
	job, err := laptop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktop"}, Action: "sign"})
	testkit.Must(t, err)
	_, err = laptop.Jobs.Cancel(t.Context(), job.ID)
	testkit.Must(t, err)
	holds(t, "withdrawn", topicsOf(laptop.history(fleet.HistoryQuery{State: "withdrawn"})), "run sign")
	wantOutcome(t, laptop.await(job.ID)(), fleet.TakenBack)
}
