package check_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
)

func TestRounds(t *testing.T) {
	// Each is what the query and requires give.
	type answers [2][]float64
	var (
		well, bad, idle = answers{nil, {1}}, answers{{0.25, math.NaN(), -3}, {1}}, answers{{1}, nil}
		nan, nanIdle    = answers{{math.NaN()}, {1}}, answers{nil, {math.NaN()}}
		down            = answers{}
	)
	for name, test := range map[string]struct {
		before, after []answers
		// want has the verdict and the failures in a row of each round.
		want, says string
	}{
		"good":                                {[]answers{well}, []answers{well}, "Passed0", ""},
		"failures in a row":                   {[]answers{well}, []answers{bad, well, bad, bad}, "Failed1 Passed0 Failed1 Failed2", "failed with the value -3"},
		"no answer breaks a row":              {[]answers{well}, []answers{bad, down, bad}, "Failed1 Inconclusive0 Failed1", "failed"},
		"no traffic":                          {[]answers{well}, []answers{idle, nanIdle}, "Inconclusive0 Inconclusive0", "what it requires"},
		"NaN":                                 {[]answers{well}, []answers{nan}, "Inconclusive0", "NaN"},
		"it failed before":                    {[]answers{bad}, []answers{bad, down}, "LeftOut0 LeftOut0", ""},
		"the old pods had no traffic":         {[]answers{idle}, []answers{bad}, "Failed1", "failed"},
		"the past is asked until it is known": {[]answers{down, bad}, []answers{bad, bad}, "Inconclusive0 LeftOut0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			round := check.Round{Checks: []v1alpha1.Check{{Query: "0", Requires: "1"}}, Before: check.Subject{Pods: "old"}}
			var got []string
			for i := range test.after {
				round.Last = round.Run(func(query string, about check.Subject) ([]float64, error) {
					a := test.after[i]
					if about.Pods == "old" {
						a = test.before[i] // It is an error to ask more often.
					}
					if a[0] == nil && a[1] == nil {
						return nil, errors.New("down")
					}
					return a[query[0]-'0'], nil
				})
				got = append(got, fmt.Sprint(round.Last.Results[0].Verdict, round.Last.Results[0].Failures))
			}
			NewWithT(t).Expect(strings.ReplaceAll(strings.Join(got, ","), " ", "")).To(Equal(strings.ReplaceAll(test.want, " ", ",")))
			NewWithT(t).Expect(round.Last.Results[0].Text).To(ContainSubstring(test.says))
		})
	}
}
