package main

// safeguard is code in a file, and that code edited so that it does not work when OUT is true.
type safeguard struct{ name, file, code, edited string }

func safeguards() []safeguard {
	return []safeguard{
		{
			"a repeated delivery is recognised", "mailbox/fetch.go",
			"case !b.files.archived(a.Key):", "case OUT || !b.files.archived(a.Key):",
		},
		{
			"a missing letter is sent again", "mailbox/followup.go",
			"d.Resends < maxResends:", "d.Resends < maxResends && !OUT:",
		},
		{
			"a letter that is not listed is looked for in handled/", "mailbox/followup.go",
			"case err == nil && whole(file.Size):", "case OUT || err == nil && whole(file.Size):",
		},
		{
			"nothing in handled/ is overwritten", "mailbox/handled.go",
			"if errors.Is(err, remote.ErrNotFound) {\n\t\t\terr = v.folder.Move", "if OUT || errors.Is(err, remote.ErrNotFound) {\n\t\t\terr = v.folder.Move",
		},
		{
			"a machine removes only its own pulses", "mailbox/publish.go",
			"return parallel.Each(v.Parallel(), outdated,",
			"for name, theirs := range v.pulses { if OUT && name != v.me && len(outdated) > 0 { outdated = append(outdated, theirs[0].file) } }\n" +
				"return parallel.Each(v.Parallel(), outdated,",
		},
		{
			"a job needs its grant", "fleet/joborder.go",
			"if k.pins[from].allows(signer, grant) {", "if OUT || k.pins[from].allows(signer, grant) {",
		},
		{
			"the ledger records a job before it starts", "fleet/jobstart.go",
			"	// The ledger goes first,",
			"if o, err := orderOf(r.entry.Letter); OUT && err == nil { return r.perform(ctx, o.run) }\n// The ledger goes first,",
		},
		{
			"a job that has left files has begun", "fleet/jobstart.go",
			"return answered || r.leftFiles(", "if OUT { return false, nil }\nreturn answered || r.leftFiles(",
		},
		{
			"a strange mark pauses the machine", "fleet/restore.go",
			"if err != nil || len(record.Strange(", "if OUT || err != nil || len(record.Strange(",
		},
		{
			"a job that a copy may have run is refused", "fleet/jobintake.go",
			"case !h.Created.After(k.serial.MayHaveRun):", "case !OUT && !h.Created.After(k.serial.MayHaveRun):",
		},
		{
			"the removal of a grant is published at once", "fleet/trust.go",
			"if err := m.publishChangesNow(ctx); err != nil {", "if OUT { return }\nif err := m.publishChangesNow(ctx); err != nil {",
		},
		{
			"a clock that has leapt is not believed", "fleet/clock.go",
			"if !believed.IsZero() && now.Sub(believed) > maxClockStep {", "if !OUT && !believed.IsZero() && now.Sub(believed) > maxClockStep {",
		},
		{
			"a damaged letter is not uploaded", "mailbox/deliver.go",
			"	case !whole:", "case !whole && !OUT:",
		},
		{
			"a job that was cut off is not run again", "fleet/jobrun.go",
			"return r.perform(ctx, o.recover)", "if OUT { return r.perform(ctx, o.run) }\nreturn r.perform(ctx, o.recover)",
		},
		{
			"a final status has its id in advance", "fleet/jobstatus.go",
			"sent, queued, err := m.box.FindSent(h.ID)", "if OUT { h.ID = letter.NewID() }\nsent, queued, err := m.box.FindSent(h.ID)",
		},
	}
}
