package reload_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("The spec", func() {
	It("does on resume what became due while it was suspended", func() {
		a := governed("suspend: true", reading("web"))
		a.set("two")
		Eventually(a.reasons).Should(Equal(reasons{"web": "Suspended"}))
		a.expect(BeEmpty())
		Expect(a.await("Ready", "Suspended")).NotTo(BeEmpty())
		Expect(a.Deployment("web").Generation).To(BeEquivalentTo(1))
		a.declare("suspend: false")
		a.expect(Equal(rollouts{"web": 1}))
	})

	It("says in a dry run what would restart, and writes only its status", func() {
		requests := harness.RecordRequests()
		a := governed("dryRun: true", reading("web"), workload{Name: "other"})
		a.set("two")
		Eventually(a.await).WithArguments("Ready", "DryRun").Should(
			Equal("would change 1 of 2 workloads; Deployment/web: would restart for the change of ConfigMap/config"))
		Expect(requests()).NotTo(ContainElement(Satisfy(func(r cluster.Request) bool {
			return r.Namespace == a.Name && r.IsWrite() && r.Subresource != "status"
		})))
	})

	It("is refused at apply, by the name of the field", func() {
		ns := harness.NewNamespace()
		for spec, field := range map[string]string{
			"":                                                                  "spec.targets",
			"targets: []":                                                       "spec.targets",
			"targets: [{kind: Deployment}]":                                     "exactly one of name and selector",
			"targets: [{name: a, selector: {}}]":                                "exactly one of name and selector",
			everything + ", debounce: 5 minutes":                                "spec.debounce",
			everything + ", debounce: -1s":                                      "spec.debounce",
			everything + ", debounce: 9999999999h":                              "spec.debounce",
			everything + ", when: Always":                                       "spec.when",
			everything + ", rollout: {timeout: 0s}":                             "spec.rollout.timeout",
			everything + ", rollout: {maxConcurrent: 3000000000}":               "spec.rollout.maxConcurrent",
			everything + ", rollout: {onFailure: Retry}":                        "spec.rollout.onFailure",
			everything + ", sources: {include: [{kind: Service, name: a}]}":     "spec.sources.include[0].kind",
			everything + ", rollout: {canary: -1}":                              "spec.rollout.canary",
			everything + ", rollout: {bake: a while}":                           "spec.rollout.bake",
			everything + ", history: {limit: 51}":                               "spec.history.limit",
			everything + ", windows: [{schedule: 'every night', duration: 1h}]": "spec.windows[0].schedule",
			everything + ", windows: [{schedule: '0 2 * * *'}]":                 "spec.windows[0].duration",
		} {
			Expect(ns.Refusal(harness.Policy("ReloadPolicy", "bad", spec))).To(ContainSubstring(field), spec)
		}
		Expect(ns.Refusal(harness.Policy("ClusterReloadPolicy", "bad", everything))).To(ContainSubstring("spec.namespaceSelector"))
	})

	It("is Stalled with the cause where only the manager can tell, and affects no other policy", func() {
		a := governed("targets: [{name: good}]", reading("good"), reading("bad"))
		bad := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("bad")}
		for spec, cause := range map[string]string{
			"windows: [{schedule: '0 25 * * *', duration: 1h}]":                       "spec.windows[0].schedule",
			"windows: [{schedule: '0 0 30 2 *', duration: 1h}]":                       "never occurs",
			"windows: [{schedule: '0 2 * * *', duration: 1h, timeZone: Mars/Base}]":   "spec.windows[0].timeZone",
			"sources: {exclude: [{kind: Secret, selector: {matchLabels: {a b: c}}}]}": "spec.sources.exclude[0].selector",
		} {
			a.Apply(harness.Policy("ReloadPolicy", "bad", "targets: [{name: bad}]", spec))
			Expect(harness.Await(bad, "Stalled", "InvalidSpec")).To(ContainSubstring(cause))
		}
		a.set("two")
		a.expect(Equal(rollouts{"good": 1}))
	})

	It("is Stalled while the digest key is damaged, and goes on once it is removed", func() {
		a := governed("", reading("web"))
		system := harness.Namespace{Name: cluster.SystemNamespace, User: a.User}
		whileDown(func() {
			system.MustKubectl("delete", "secret", "upkeep-digest-key")
			system.Apply(secret("upkeep-digest-key", "v1: short"))
		})
		Expect(a.await("Stalled", "KeyUnavailable")).To(ContainSubstring("upkeep-digest-key"))
		system.MustKubectl("delete", "secret", "upkeep-digest-key", "--wait=false")
		a.expect(BeEmpty())
	})
})
