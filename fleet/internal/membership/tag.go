package membership

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// TagRequest changes the tags of the members that Machines selects.
type TagRequest struct {
	Machines, Add, Remove []string
	// RecoveryKey, if set, signs in place of this machine's key.
	RecoveryKey string
}

// Tagged is those members, with the tags that they have now.
type Tagged struct {
	Members []Member `json:"members"`
	Notes   []string `json:"notes"`
}

func (r *TagRequest) check() error {
	r.Add, r.Remove = peers.SplitList(r.Add...), peers.SplitList(r.Remove...)
	if len(peers.ParseSelector(r.Machines...)) == 0 || len(r.Add)+len(r.Remove) == 0 {
		return fault.New(fault.BadInput, "there is nothing to change").Fix("Name machines, and tags with --add or --remove. `fleet roster` shows the tags.")
	}
	for _, tag := range r.Add {
		if slices.Contains(r.Remove, tag) {
			return fault.New(fault.BadInput, "%.60q is both added and removed", tag).Fix("Give it once.")
		}
	}
	return peers.CheckTags(slices.Concat(r.Add, r.Remove)...)
}

// Tag works offline too, and a later cycle then publishes the change.
func (m *Membership) Tag(ctx context.Context, r TagRequest) (Tagged, error) {
	recoveryKey, keyErr := parseRecoveryKey(r.RecoveryKey)
	if err := fault.Join(r.check(), keyErr); err != nil {
		return Tagged{}, err
	}
	var names []string
	done, err := m.change(ctx, func(e *edit) (err error) {
		if err := e.signAs(recoveryKey); err != nil {
			return err
		}
		names, err = e.selectMembers(peers.ParseSelector(r.Machines...))
		if err != nil {
			return err
		}
		if len(r.Add) > 0 {
			err = e.checkRoom()
		}
		for _, name := range names {
			err = fault.Join(err, e.tag(e.before.Members[name], r))
		}
		return err
	})
	if err != nil {
		return Tagged{}, err
	}
	now, err := m.peers.Roster()
	result := Tagged{Notes: m.notesOf(done)}
	for _, name := range names {
		result.Members = append(result.Members, memberOf(now.Members[name]))
	}
	return result, err
}

// selectMembers passes over the other machines that "all" or a pattern matches, and fails for one that is named.
func (e *edit) selectMembers(s peers.Selector) ([]string, error) {
	names, err := e.known.Select(s)
	var members []string
	for _, name := range names {
		if _, found := e.before.Members[name]; found {
			members = append(members, name)
		} else if slices.Contains(s, name) {
			return nil, fault.New(fault.NotFound, "%s is not a member", name).Fix("Invite it, with its tags: fleet invite %s --tag TAG", name)
		}
	}
	return members, err
}

// tag writes a removal even of a tag that the member lacks here, since another admin may be adding it.
func (e *edit) tag(member roster.Member, r TagRequest) error {
	if err := e.checkRank(e.before.MayTag, member.Machine, member.Key); err != nil {
		return err
	}
	entry := roster.Entry{Act: roster.Tag, Machine: member.Machine, Key: member.Key, Remove: r.Remove}
	removals := e.before.Removals(member.Key)
	for _, tag := range r.Add {
		if !slices.Contains(member.Tags, tag) {
			entry.Tags, entry.Overrides = append(entry.Tags, tag), append(entry.Overrides, removals[tag]...)
		}
	}
	if len(entry.Tags)+len(entry.Remove) == 0 {
		return nil
	}
	_, err := e.writer.Write(entry)
	return err
}
