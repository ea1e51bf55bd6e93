package command

import (
	"testing"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/preview"
)

func TestReportOnAnUnlistedWorkload(t *testing.T) {
	listed := v1alpha1.ObjectStatus{Kind: "Deployment", Name: "listed", Reason: v1alpha1.ReasonRolloutFailed}
	for _, test := range []struct {
		policy   string
		unlisted []string
		want     preview.Standing
	}{
		{v1alpha1.ReasonRolloutFailed, nil, preview.Unreported},
		{v1alpha1.ReasonRolloutFailed, []string{v1alpha1.ReasonUpToDate}, preview.Current},
		{v1alpha1.ReasonRolloutFailed, []string{v1alpha1.ReasonUpToDate, v1alpha1.ReasonFrozen}, preview.Due},
		{v1alpha1.ReasonRolloutFailed, []string{v1alpha1.ReasonUpToDate, v1alpha1.ReasonBaking}, preview.RollingOut},
		{v1alpha1.ReasonRolloutFailed, []string{v1alpha1.ReasonUpToDate, "OfALaterRelease"}, preview.Held},
		{v1alpha1.ReasonSuspended, []string{v1alpha1.ReasonUpToDate}, preview.Held},
	} {
		s := standing{Reason: test.policy, Objects: []v1alpha1.ObjectStatus{listed}}
		s.Counts.Reasons = map[string]int64{listed.Reason: 1}
		for _, reason := range test.unlisted {
			s.Counts.Reasons[reason]++
		}
		if got := s.reportOn(v1alpha1.ObjectStatus{Kind: "Deployment", Name: "other"}); got.Standing != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}
