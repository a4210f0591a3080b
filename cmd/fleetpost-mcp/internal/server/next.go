package server

import (
	"fmt"
	"slices"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// maxNext is more than the bytes of any next step.
const maxNext = 200

// nextStep says in a sentence what an agent should do after a result. It never holds another machine's words.
func nextStep(out any) string {
	switch out := out.(type) {
	case synced:
		return afterSync(out)
	case fleet.Receipt:
		if out.Kind == letter.Request || out.Kind == letter.Question {
			return fmt.Sprintf("fleet_wait with id %s waits for the reply, which can take hours.", out.ID)
		}
	case fleet.Reading:
		return afterReading(out)
	case fleet.Waited:
		return afterWait(out)
	case groupPlan:
		return "Nothing was built or sent. plan with one machine as env and this commit as ref says what would change there."
	case fleet.Job:
		return afterRollout(out)
	case unprovenJob:
		return afterRollout(out.Job)
	}
	return ""
}

func afterRollout(job fleet.Job) string {
	switch {
	case job.Undo != "":
		return "The rollout has halted. Tell your user why. undo is the command that takes it back."
	case job.Halt != nil:
		return "The rollout has halted. Tell your user why."
	case job.Waves > 0 && !job.IsSettled():
		return "The rollout goes on by itself, which can take days. fleet_job gives its state."
	}
	return ""
}

func afterSync(s synced) string {
	listed, all := len(s.Status.PendingRequests), s.Status.PendingCount
	switch {
	case listed < all:
		return fmt.Sprintf("The lists have only what changed. Letters waiting for you: %d. fleet_status lists them.", all)
	case listed > 0:
		return "Read each pending letter with fleet_read_request. The lists have only changes; fleet_status has all."
	case s.cut || s.Status.ProtocolChangePending || s.Status.NeedsOwner || s.Status.Doubts > 0:
		return "No letter waits for you. fleet_status has more."
	}
	return "No letter waits for you."
}

func afterReading(r fleet.Reading) string {
	switch {
	case r.State != mailbox.Waiting:
		return ""
	case r.NextOffset > 0:
		return "Read on from next_offset."
	case r.Continues != "":
		return "This answers your question. Do the work, then fleet_reply to this letter with the result."
	case r.Kind == letter.Question:
		return "Answer with fleet_reply."
	case slices.Contains([]letter.Kind{letter.Answer, letter.Note}, r.Kind):
		return "fleet_handle closes it. Use fleet_reply only to go on with the work."
	case r.Kind.IsConversation():
		return "fleet_reply answers it, or with ask puts a question. fleet_handle closes it unanswered."
	}
	return "fleet_handle closes it."
}

func afterWait(w fleet.Waited) string {
	switch {
	case w.TimedOut:
		return "Call fleet_wait again, or end your turn."
	case w.Outcome == fleet.OverLimit:
		return "The thread is too long to go on unwatched. Stop, and tell your user."
	case w.Outcome == fleet.NeedsInput:
		return "Read the question with fleet_read_request, answer it with fleet_reply, then wait again."
	case w.Final != nil && !*w.Final:
		return "This is progress only. fleet_wait with final waits for the last answer."
	case len(w.Letters) > 0:
		return "Read each letter with fleet_read_request."
	}
	return ""
}
