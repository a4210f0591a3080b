package mail

import (
	"cmp"
	"fmt"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// judgeEnvelope names why a sealed letter cannot be opened.
func judgeEnvelope(known peers.View, e mailbox.Envelope, from string) (Label, string) {
	const handleIt = "Handle it, and its sender sends it again if it is still open."
	switch e.Flaw {
	case letter.Incomplete:
		return Damaged, "It is sealed, and was cut short. " + handleIt
	case letter.ForAnother:
		return Misaddressed, fmt.Sprintf("It is sealed for %q, not for this machine.", e.To)
	case letter.OtherKey:
		return LostKey, "It is sealed to a key that this machine does not have. " + awaitsNewKey(known, cmp.Or(from, "its sender"))
	case letter.UnsignedInside:
		return Unsigned, "What is sealed in it has no valid signature, so it is not shown."
	case letter.SealedInside:
		return SealedTwice, "What is sealed in it is another sealed letter, which is not opened."
	case letter.TooLargeInside:
		return Oversized, fmt.Sprintf("What is sealed in it is over the limit of %d MiB.", letter.MaxBody>>20)
	}
	return Tampered, "It was changed after it was sealed. " + handleIt
}

func awaitsNewKey(known peers.View, sender string) string {
	if known.Self.Settings.Seal == settings.SealOff {
		return "A sealed letter never goes plain, so turn SEAL on, or handle it and ask " + sender + " to write it anew."
	}
	accept := ""
	if !known.IsMember(known.Self.Name) {
		accept = fmt.Sprintf(" After a reinstall, that first needs `fleet id` here and `fleet trust add %s --fingerprint F` there.", known.Self.Name)
	}
	return fmt.Sprintf("It is waiting for %s to accept this machine's new key, and to send it again in its next cycle.%s If it does not come even then, handle it.", sender, accept)
}

// AwaitingKey names the senders that have yet to seal a waiting letter to this machine's new key.
func AwaitingKey(known peers.View, waiting []mailbox.Received) (warnings []string) {
	met := make(map[string]bool)
	for _, r := range waiting {
		if r.Envelope.Flaw != letter.OtherKey {
			continue
		}
		if sender := cmp.Or(senderOf(known, r), "its sender"); !met[sender] {
			met[sender] = true
			warnings = append(warnings, "Mail is sealed to a key that this machine does not have. "+awaitsNewKey(known, sender))
		}
	}
	return warnings
}
