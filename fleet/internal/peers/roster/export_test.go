package roster

// WasJudgedTwice reports whether a key had got out of its revoker's reach by joining again.
func (v *Verdict) WasJudgedTwice() bool { return v.heldTo != nil }
