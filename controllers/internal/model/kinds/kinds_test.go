package kinds_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

func TestParse(t *testing.T) {
	for spelling, want := range map[string]string{
		"Deployment":           "deployments.apps",
		"DEPLOYMENTS":          "deployments.apps",
		"deploy":               "deployments.apps",
		"deployments.apps":     "deployments.apps",
		"deployment.v1.apps":   "deployments.apps",
		"cm":                   "configmaps",
		"Rollouts.argoproj.io": "rollouts.argoproj.io",
	} {
		t.Run(spelling, func(t *testing.T) {
			g := NewWithT(t)
			kind, err := kinds.Parse(spelling)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(kind.Resource().String()).To(Equal(want))
		})
	}
}

func TestUnknownKindsGetTheNearestSpelling(t *testing.T) {
	g := NewWithT(t)
	_, err := kinds.Parse("Deploymnet")
	g.Expect(err).To(MatchError(ContainSubstring(`did you mean "Deployment"`)))
	g.Expect(kinds.Nearest("Rollout", "rollouts.argoproj.io")).To(Equal("rollouts.argoproj.io"))
}

func TestNoSpellingIsAmbiguous(t *testing.T) {
	g := NewWithT(t)
	for _, kind := range kinds.Builtin() {
		for _, spelling := range kind.Spellings() {
			g.Expect(kinds.Parse(spelling)).To(Equal(kind), spelling)
		}
	}
}
