//go:build unix

package sim

import "github.com/fleetpost/fleetpost/mailbox/letter"

// milestone is something that the seeds must come to, or the checks would pass for want of work.
type milestone string

const (
	invited           milestone = "invited"
	joined            milestone = "joined"
	joinedAgain       milestone = "joined at a later try"
	untagged          milestone = "tag removed"
	revoked           milestone = "revoked"
	revokedByRecovery milestone = "revoked by the recovery key"
	left              milestone = "left"
	ranByTag          milestone = "job ran by a tag"
	refusedByTag      milestone = "job refused for want of the tag"
	refusedRevoked    milestone = "revoked key's job refused"
	labelledRevoked   milestone = "letter labelled revoked"
	rosterDamaged     milestone = "roster's file damaged"
	rosterRestored    milestone = "entries lost in a restore"

	searchedFor       milestone = "sealed letter searched for on the drive"
	sealedParcel      milestone = "sealed parcel"
	plainParcel       milestone = "plain parcel"
	warnedOfPlain     milestone = "sender told of a plain letter"
	sealedAndPlain    milestone = "letter both sealed and plain"
	answeredPlain     milestone = "sealed letter answered plain"
	bareStatus        milestone = "bare status to a revoked key"
	refusedPlain      milestone = "send refused by SEAL=require"
	readOlderKeyless  milestone = "older descriptor without a key read"
	shownUnopenable   milestone = "letter labelled lost-key"
	filedUnopened     milestone = "unopenable letter filed"
	sealedAgain       milestone = "letter sealed to a new key"
	openedAfterAll    milestone = "unopenable letter opened after all"
	sealingDamaged    milestone = "kept key or envelope damaged"
	descriptorRenewed milestone = "ignored descriptor deleted by its owner"
	endedPlain        milestone = "machine at rest with SEAL=off"

	addressed           milestone = "letter for an agent"
	repliedToAgent      milestone = "reply for the agent that asked"
	agentFromRecord     milestone = "reply that names no agent given to the one that asked"
	noteShown           milestone = "note shown"
	followedUp          milestone = "answer followed up"
	neededInput         milestone = "needs-input shown"
	inputGiven          milestone = "letter open after its question was answered"
	openAfterProgress   milestone = "letter open after progress"
	closedAfterProgress milestone = "letter closed by a final answer after progress"
	readAgainstDates    milestone = "reply read after a letter with a later date"
	withdrawnAtHome     milestone = "letter withdrawn before it left"
	withdrawnUnseen     milestone = "letter withdrawn after it left, and never shown"
	withdrawnOnceShown  milestone = "letter withdrawn after it was shown"
	withdrawalAlone     milestone = "withdrawal whose letter never came"
	crossedWithdrawal   milestone = "reply that crossed a withdrawal"
	replyRefused        milestone = "reply to a withdrawn letter refused"

	sharedAttachment   milestone = "group's attachment read on a second machine"
	oneSignalForTwo    milestone = "one signal for two failures in a group"
	movedOnFromRefusal milestone = "moved on from a refusal"
	movedOnFromSilence milestone = "moved on from silence"
	ranAtLaterTry      milestone = "job ran at a later try"
	repeatedIdempotent milestone = "idempotent job ran on two machines"
	tryCancelled       milestone = "try cancelled for another"
	runForgotten       milestone = "job for any machine ran, and its machine lost the record"
	inheritedFile      milestone = "earlier job's file inherited"
	halted             milestone = "job halted"
	expiredWaiting     milestone = "job expired while it waited"
	sealedReceipt      milestone = "sealed receipt"

	rolloutSent       milestone = "rollout sent"
	deployStarted     milestone = "deploy started"
	laterWaveStarted  milestone = "deploy of a later wave started"
	thirdWaveStarted  milestone = "deploy of a third wave started"
	startedWithoutAll milestone = "deploy started with only some of a wave proven"
	failureHidden     milestone = "deploy started past a failure that its last look did not show"
	failedLate        milestone = "release failed in probation"
	crossed           milestone = "release superseded by another rollout"
	shownProven       milestone = "deploy shown as proven"
	reachedEveryone   milestone = "good rollout reached everyone"
	haltSignalled     milestone = "halt signalled"
	spreadSignalled   milestone = "switch after a halt signalled"
	haltedByItself    milestone = "deploy halted by a verdict that its machine read"
	rolloutCancelled  milestone = "rollout cancelled"
	neverHeard        milestone = "rollout left open at its sender, with an excuse"
	endedByExpiry     milestone = "rollout ended only by its expiry"

	withdrawnPlain            milestone = "sealed letter withdrawn plain"
	privateAgentAnsweredPlain milestone = "sealed letter of an unpublished agent answered plain"
)

func searchedKind(kind letter.Kind) milestone { return milestone("sealed " + kind + " searched for") }

func releasedAfter(earlier shape) milestone { return milestone("released after a " + earlier) }

// jobMilestones are those of the scenario that has only jobs.
func jobMilestones() []milestone {
	return []milestone{
		sharedAttachment, oneSignalForTwo, movedOnFromRefusal, movedOnFromSilence, ranAtLaterTry, runForgotten,
		releasedAfter(toOne), releasedAfter(toGroup), releasedAfter(toAny), inheritedFile, halted, expiredWaiting, sealedReceipt,
	}
}

func rolloutMilestones() []milestone {
	return []milestone{
		rolloutSent, deployStarted, laterWaveStarted, thirdWaveStarted, startedWithoutAll, failedLate, crossed,
		shownProven, reachedEveryone, haltSignalled, haltedByItself, rolloutCancelled, revoked,
	}
}

// milestones leaves out those that are only counted, being too rare for the quick set.
func milestones() []milestone {
	return []milestone{
		invited, joined, joinedAgain, untagged, revoked, revokedByRecovery, left,
		ranByTag, refusedByTag, refusedRevoked, labelledRevoked, rosterDamaged, rosterRestored,
		searchedFor, sealedParcel, plainParcel, warnedOfPlain, sealedAndPlain, answeredPlain, bareStatus, refusedPlain,
		shownUnopenable, filedUnopened, sealedAgain, openedAfterAll, endedPlain,
		addressed, repliedToAgent, agentFromRecord, noteShown, followedUp, neededInput, inputGiven, openAfterProgress, closedAfterProgress,
		readAgainstDates, withdrawnAtHome, withdrawnUnseen, withdrawnOnceShown, crossedWithdrawal,
		searchedKind(letter.Question), searchedKind(letter.Answer), searchedKind(letter.Note), searchedKind(letter.Withdrawal),
	}
}
