package workload_test

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

func TestOverlapGoesBySelectorAndPodLabels(t *testing.T) {
	deployment := func(namespace, name, selector, podLabels string) *workload.Workload {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		parsed, err := metav1.ParseToLabelSelector(podLabels)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		d.Spec.Template.Labels = parsed.MatchLabels
		d.Spec.Selector, err = metav1.ParseToLabelSelector(selector)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return workload.Of(workload.Builtin()[0], d)
	}
	web := deployment("shop", "web", "app=web,track=stable", "app=web,track=stable,tier=front")
	for name, test := range map[string]struct {
		other *workload.Workload
		want  bool
	}{
		"a wider selector":       {deployment("shop", "other", "app=web", "app=web"), true},
		"pods with more labels":  {deployment("shop", "other", "own=yes", "own=yes,app=web,track=stable"), true},
		"an expression":          {deployment("shop", "other", "tier in (front,back)", "tier=back"), true},
		"an excluding one":       {deployment("shop", "other", "app=web,track notin (stable)", "app=web"), false},
		"a selector of its own":  {deployment("shop", "other", "app=web,track=canary", "app=web,track=canary"), false},
		"another namespace":      {deployment("bank", "other", "app=web", "app=web"), false},
		"another look at itself": {deployment("shop", "web", "app=web", "app=web"), false},
	} {
		NewWithT(t).Expect(web.Overlaps(test.other)).To(Equal(test.want), name)
		NewWithT(t).Expect(test.other.Overlaps(web)).To(Equal(test.want), name)
	}
}
