package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Verdict is what one round says of one check.
type Verdict string

// The verdicts.
const (
	Passed Verdict = "Passed"
	Failed Verdict = "Failed"
	// Inconclusive means that there was no answer, or nothing to judge by.
	Inconclusive Verdict = "Inconclusive"
	// LeftOut means that it failed before the change too, which may be the fix.
	LeftOut Verdict = "LeftOut"
)

// Result is that of one check.
type Result struct {
	Name    string
	Verdict Verdict
	// Text completes "check NAME". It has no label of a series.
	Text string
	// Failures counts those in a row.
	Failures int
	// compared means that it is known whether the check failed before the change.
	compared bool
}

// Report is what a round has found. The zero value stands for none.
type Report struct {
	// Of is Round.Of, and At is when the round was asked for.
	Of      string
	At      time.Time
	Results []Result
}

// With returns the results that have a verdict.
func (r Report) With(verdict Verdict) []Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool { return result.Verdict != verdict })
}

// Round is one run of all of a workload's checks.
type Round struct {
	// Of is the same for the rounds of one rollout with the same checks.
	Of     string
	At     time.Time
	Checks []v1alpha1.Check
	// After is the pods that have the change, and Before those that the workload had when that was made.
	After, Before Subject
	// Last is the report of the round before, if it was of the same.
	Last Report
}

// Ask returns the values of a query's series. The text of its error is shown to the policy's readers.
type Ask func(query string, about Subject) ([]float64, error)

// Run asks all checks at once.
func (r *Round) Run(ask Ask) Report {
	report := Report{Of: r.Of, At: r.At, Results: make([]Result, len(r.Checks))}
	var all sync.WaitGroup
	for i, c := range r.Checks {
		var last Result
		if i < len(r.Last.Results) {
			last = r.Last.Results[i]
		}
		all.Go(func() { report.Results[i] = r.judge(c, last, ask) })
	}
	all.Wait()
	return report
}

func (r *Round) judge(c v1alpha1.Check, last Result, ask Ask) Result {
	if last.Verdict == LeftOut {
		return last
	}
	if !last.compared && r.Before.Pods != "" {
		switch before, err := evaluate(c, r.Before, ask); {
		case err != nil:
			return unanswered(c, err)
		case before.Verdict == Failed:
			return Result{Name: c.Name, Verdict: LeftOut}
		}
	}
	result, err := evaluate(c, r.After, ask)
	if err != nil {
		result = unanswered(c, err)
	}
	if result.compared = true; result.Verdict == Failed {
		result.Failures = last.Failures + 1
	}
	return result
}

func unanswered(c v1alpha1.Check, err error) Result {
	return Result{Name: c.Name, Verdict: Inconclusive, Text: "has no answer: " + err.Error()}
}

// evaluate takes NaN, as from a ratio of no requests, for no evidence either way.
func evaluate(c v1alpha1.Check, about Subject, ask Ask) (Result, error) {
	numbers := func(values []float64) []float64 { return slices.DeleteFunc(slices.Clone(values), math.IsNaN) }
	if c.Requires != "" {
		if values, err := ask(c.Requires, about); len(numbers(values)) == 0 {
			return Result{Name: c.Name, Verdict: Inconclusive, Text: "has nothing to judge by, since what it requires has no series"}, err
		}
	}
	values, err := ask(c.Query, about)
	switch found := numbers(values); {
	case len(found) > 0:
		largest := slices.MaxFunc(found, func(a, b float64) int { return cmp.Compare(math.Abs(a), math.Abs(b)) })
		return Result{Name: c.Name, Verdict: Failed, Text: fmt.Sprintf("failed with the value %.4g", largest)}, err
	case len(values) > 0:
		return Result{Name: c.Name, Verdict: Inconclusive, Text: "has nothing to judge by, since its value is NaN"}, err
	}
	return Result{Name: c.Name, Verdict: Passed}, err
}
