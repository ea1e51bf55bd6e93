package reload

import (
	"maps"
	"slices"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// A workload's annotations may take 256 KiB in all, and kubectl keeps a copy of the manifest there. So a record that
// would outgrow rollout.MaxRecordBytes is stored in version 2, which has one summary in place of the inputs' digests.
// The summary still tells whether any input has changed, but not which.
const (
	summarizedVersion = 2
	// maxNamed bounds each list of inputs in a summarized record.
	maxNamed = 8
)

// summarized returns the record in version 2.
func (r *Record) summarized() *Record {
	short := *r
	short.Version, short.Digests = summarizedVersion, map[string]string{}
	for _, name := range r.spelledOut[:min(len(r.spelledOut), maxNamed)] {
		short.Digests[name] = r.Digests[name]
	}
	short.Summary = short.summaryOf(r.Digests)
	if len(r.Immutable) > maxNamed {
		short.Immutable = []string{allSources}
	}
	if r.Rollout != nil {
		short.Rollout = new(*r.Rollout)
		short.Rollout.Inputs, short.Rollout.Suspects = wholeSources(r.Rollout.Inputs), wholeSources(r.Rollout.Suspects)
		short.Rollout.Values = maps.Clone(r.Rollout.Values)
		maps.DeleteFunc(short.Rollout.Values, func(source, _ string) bool { return !slices.Contains(describe(short.Rollout.Inputs), source) })
	}
	return &short
}

// summaryOf sums up the digests that the record does not spell out. They are keyed, so their hash need not be.
func (r *Record) summaryOf(digests map[string]string) string {
	rest := maps.Clone(digests)
	maps.DeleteFunc(rest, func(name, _ string) bool { return r.Digests[name] != "" })
	return workload.Hash(rest)
}

// wholeSources replaces the inputs of each source by one that stands for all its keys.
func wholeSources(inputs []string) []string {
	var whole []string
	for _, source := range describe(inputs) {
		whole = append(whole, source+"/"+partAll)
	}
	return whole[:min(len(whole), maxNamed)]
}

// expand gives a summarized record its digests back, by finding the set of digests that its summary was made from.
// If none fits, some input has changed, and each is taken to have.
func (p *Planner) expand(r *Record, w *workload.Workload, memo *Memo) {
	inPods := outdated
	if r.Uses != usesOf(w) {
		inPods = unknown // The owner has edited the pod spec, and its new pods may have every value.
	}
	current, changed := map[string]string{}, map[string]string{}
	for _, in := range p.inputs(w, r) {
		current[in.name()], changed[in.name()] = p.digest(w, in), inPods
	}
	candidates := []map[string]string{memo.restartDigests, current}
	if memo.record != nil {
		candidates = append(candidates, memo.record.Digests)
	}
	digests := changed
	if at := slices.IndexFunc(candidates, func(c map[string]string) bool { return c != nil && r.summaryOf(c) == r.Summary }); at >= 0 {
		digests = maps.Clone(candidates[at])
	}
	maps.Copy(digests, r.Digests)
	r.Digests, r.Summary = digests, ""
}
