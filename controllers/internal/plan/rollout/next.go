package rollout

// next is the one function that moves a rollout between its phases. The first case that applies wins.
func next(r Rollout, f *facts) Rollout {
	if f.verdict.Cause != "" {
		r.Failure = worse(r.Failure, f.verdict)
	}
	failed := r.Cause != ""
	switch {
	case r.Phase == Complete && failed:
		r.Available, r.PassedCanary = max(r.Available, 1), false
		return r.in(Failed)
	case r.Phase == Complete:
		return r
	case f.undone:
		return r.in(Undone)

	// A workload that wants no pods shows nothing about a change, but does not take back what it has shown.
	case f.wantsNoPods && r.Phase == Failing:
		r.Failure = worse(r.Failure, Failure{Cause: Interrupted, Text: "it was scaled to zero while its new pods were failing"})
		return r.in(Failed)
	case f.wantsNoPods && r.HasFailed():
		return r.in(Failed)
	case f.idle:
		return Rollout{Phase: Idle}

	case f.verdict.Cause != "":
		return r.in(Failed)
	case f.delivered && f.hold.Reason != "":
		r.Failure = Failure{} // A partition keeps it from completing, but it has got as far as it may.
		return r.in(Delivering)
	case f.delivered && !f.now.Before(f.bakeEnds) && !f.checks.awaited:
		return r.completed(f)
	case r.baking() && (f.delivered || f.unobserved):
		return r
	case f.delivered && failed:
		r.Phase, r.BakingSince = Recovering, f.now.UnixMilli()
		return r
	case f.delivered:
		r.Phase, r.BakingSince = Baking, f.now.UnixMilli()
		return r

	case failed:
		return r.in(Failed)
	case f.trouble.Cause != "" && r.CanFail():
		r.StableSeconds = max(r.StableSeconds, f.trouble.StableSeconds)
		return r.in(Failing)
	case r.Phase == Failing && !f.steady:
		return r // That a failing pod has gone is no recovery.
	}
	r.StableSeconds = 0
	return r.in(Delivering)
}

// in returns the rollout in a phase in which no bake runs.
func (r Rollout) in(phase Phase) Rollout {
	r.Phase, r.BakingSince = phase, 0
	return r
}

// completed returns what is kept of a rollout that has ended well. One that could not fail is dropped, unless it is a reload,
// which calls each pod once more.
func (r Rollout) completed(f *facts) Rollout {
	if !r.CanFail() && r.Reload == nil {
		return Rollout{Phase: Idle}
	}
	if r.Reload != nil {
		r.Reload = &Reload{ID: r.Reload.ID, Hooked: f.hooked}
	}
	r.Completed, r.CompletedOn, r.PassedCanary = f.now.Unix(), f.templateID, r.CanFail() && !f.disturbed
	r.Since, r.Spared, r.Failure = 0, nil, Failure{}
	return r.in(Complete)
}
