package summary_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/report/summary"
)

func TestSummaryCountsAllAndListsTheTroubledFirst(t *testing.T) {
	g := NewWithT(t)
	var all summary.Summary
	add := func(name string, o outcome.Outcome) {
		all.Add(outcome.Item{Ref: outcome.Ref{Kind: "Deployment", Name: name}, Outcome: o})
	}
	for i := 250; i > 0; i-- {
		add(fmt.Sprintf("a%03d", i), outcome.Done.Because("UpToDate", ""))
	}
	add("x", outcome.Held.Because("Halted", ""))
	add("w", outcome.Reconciling.Because("Rolling", strings.Repeat("é", 2000)))
	add("z", outcome.Stalled.Because("RolloutFailed", "no progress"))
	add("y", outcome.Stalled.Because("RolloutFailed", "no progress"))

	g.Expect(all.Counts()).To(Equal(v1alpha1.Counts{
		Total: 254, Ready: 250, Reconciling: 1, Stalled: 3,
		Reasons: map[string]int64{"UpToDate": 250, "Halted": 1, "Rolling": 1, "RolloutFailed": 2},
	}))
	listed := all.Listed()
	g.Expect(listed).To(HaveLen(v1alpha1.MaxListed))
	for at, name := range map[int]string{0: "y", 1: "z", 2: "x", 3: "w", 4: "a001", 99: "a096"} {
		g.Expect(listed[at].Name).To(Equal(name))
	}
	g.Expect(len(listed[3].Message)).To(BeNumerically("<=", 1024))
	g.Expect(utf8.ValidString(listed[3].Message)).To(BeTrue())
	g.Expect(all.Overall("", outcome.Outcome{}).Message).To(Equal("Deployment/y: no progress (and 1 more)"))

	before := all.Counts()
	for _, name := range []string{"y", "z", "never added"} {
		all.Remove(outcome.Item{Ref: outcome.Ref{Kind: "Deployment", Name: name}, Outcome: outcome.Stalled.Because("RolloutFailed", "no progress")})
	}
	g.Expect(all.Counts()).To(Equal(v1alpha1.Counts{
		Total: 252, Ready: 250, Reconciling: 1, Stalled: 1, Reasons: map[string]int64{"UpToDate": 250, "Halted": 1, "Rolling": 1},
	}))
	g.Expect(all.Listed()[99].Name).To(Equal("a098"))
	g.Expect(before.Reasons).To(HaveKey("RolloutFailed"), "counts that were handed out stay as they were")
}

func TestExactlyOneConditionIsTrue(t *testing.T) {
	for state, want := range map[outcome.State]string{
		outcome.Done: "Ready", outcome.Noted: "Ready", outcome.Reconciling: "Reconciling",
		outcome.Held: "Stalled", outcome.Stalled: "Stalled",
	} {
		g := NewWithT(t)
		var status v1alpha1.PolicyStatus
		summary.Conclude(&status, 7, state.Because("Why", "because"), time.Now())
		g.Expect(status.ObservedGeneration).To(BeEquivalentTo(7))
		for _, conditionType := range []string{"Ready", "Reconciling", "Stalled"} {
			g.Expect(meta.IsStatusConditionTrue(status.Conditions, conditionType)).To(Equal(conditionType == want))
		}
	}
}
