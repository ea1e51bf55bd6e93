package reload_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

func clusterPolicy(name, spec string) *v1alpha1.ClusterReloadPolicy {
	GinkgoHelper()
	manifest := harness.Policy("ClusterReloadPolicy", name, everything, "debounce: 0s", spec)
	admin := harness.Namespace{User: harness.Cluster.User}
	admin.Apply(manifest)
	DeferCleanup(func() { admin.MustKubectl("delete", "clusterreloadpolicy", name) })
	return &v1alpha1.ClusterReloadPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

var _ = Describe("Targets", func() {
	It("picks up a named target when it appears, however its kind is spelled", func() {
		a := newApp()
		a.declare("targets: [{kind: DEPLOY, name: web}, {kind: statefulsets.apps, name: db}]")
		a.await("Reconciling", "TargetNotFound")
		a.Run(configMap("config", "MODE: one"), reading("web"), readingAs("StatefulSet", "db", ""))
		a.await("Ready", "UpToDate")
	})

	It("is Ready with no targets, and says when the selector was written for the pods", func() {
		a := governed("targets: [{selector: {matchLabels: {app: web}}}]")
		Expect(a.await("Ready", "NoTargets")).To(Equal("no workload matches"))
		a.Run("", reading("web"))
		Eventually(a.await).WithArguments("Ready", "NoTargets").Should(ContainSubstring("the pod template of Deployment/web"))
	})

	It("explains each target that it cannot act on, and acts on the rest", func() {
		a := governed("targets: [{name: web}]", reading("web"), workload{Kind: "CronJob", Name: "nightly", Pod: "restartPolicy: Never", Container: reading("").Container})
		owned := a.MustKubectl("get", "replicasets", "-o=jsonpath={.items[0].metadata.name}")
		a.declare(fmt.Sprintf("targets: [{name: web}, {kind: Deploymnet, name: typo}, {kind: po, name: bare}, {kind: Job, name: once}, "+
			"{kind: cj, name: nightly}, {kind: rs, name: %s}, {kind: widgets.example.com, name: w}, {kind: svc, name: s}, "+
			"{selector: {matchExpressions: [{key: a, operator: Like}]}}]", owned))
		a.set("two")
		Eventually(a.reasons).Should(Equal(reasons{
			"web": "UpToDate", "typo": "UnknownKind", "bare": "Immutable", "once": "Immutable", "nightly": "UpToDate",
			owned: "Immutable", "w": "UnknownKind", "s": "UnknownKind", "": "InvalidSpec",
		}))
		Eventually(a.modes).WithArguments("web").Should(ConsistOf("two"))
		targets := harness.Targets(a.policy)
		Expect(targets["typo"].Message).To(ContainSubstring(`did you mean "Deployment"`))
		Expect(targets["w"].Message).To(ContainSubstring("--workload-kind widgets.example.com="))
		Expect(targets[owned].Message).To(ContainSubstring("belongs to Deployment/web"))
		Expect(targets[""].Message).To(ContainSubstring("spec.targets[8]"))
	})

	It("skips a workload that has a controller, unless it is named", func() {
		a := governed("")
		child := reading("child")
		child.Meta = "ownerReferences: [{apiVersion: upkeep.dev/v1alpha1, kind: ReloadPolicy, name: app, controller: true, uid: " + string(a.policy.UID) + "}]"
		a.Run("", child)
		harness.Reevaluate(a.policy)
		Expect(harness.AwaitReady(a.policy).Reason).To(Equal("NoTargets"))
		a.declare("targets: [{name: child}]")
		a.await("Ready", "UpToDate")
	})

	It("warns of selectors that overlap, until they no longer do", func() {
		a := governed("", reading("web"))
		a.Apply("{apiVersion: apps/v1, kind: Deployment, metadata: {name: canary}, spec: {selector: {matchLabels: {track: canary}}, " +
			"template: {metadata: {labels: {app: web, track: canary}}, spec: {containers: [{name: main, image: app}]}}}}")
		message := func() string { return harness.Targets(a.policy)["web"].Message }
		Eventually(message).Should(ContainSubstring("SelectorOverlap: its pods and those of Deployment/canary"))
		Eventually(harness.Notes).WithArguments(a.policy).Should(ContainElement(HavePrefix("SelectorOverlap: Deployment/web")))
		a.MustKubectl("delete", "deployment", "canary")
		Eventually(message).ShouldNot(ContainSubstring("SelectorOverlap"))
	})

	It("lets one policy govern: by name, by selector, then the cluster's, and never a dry run", func() {
		a := governed("", reading("web"))
		wide := clusterPolicy(a.Name, "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+a.Name+"}}")
		Expect(harness.Await(wide, "Ready", "Superseded")).To(ContainSubstring("ReloadPolicy/app governs it"))
		nextSecond()
		named := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("a-named")}
		younger := &v1alpha1.ReloadPolicy{ObjectMeta: a.Meta("a-younger")}
		a.Apply(documents(harness.Policy("ReloadPolicy", "a-younger", everything), harness.Policy("ReloadPolicy", "a-named", "targets: [{name: web}], dryRun: true")))
		harness.Await(younger, "Ready", "Superseded")
		harness.Reevaluate(a.policy)
		Expect(harness.AwaitReady(a.policy).Reason).To(Equal("UpToDate"))

		a.Apply(harness.Policy("ReloadPolicy", "a-named", "targets: [{name: web}], suspend: true"))
		a.await("Ready", "Superseded")
		a.set("two")
		Eventually(harness.Reasons).WithArguments(named).Should(Equal(reasons{"web": "Suspended"}))
		a.expect(BeEmpty())

		a.MustKubectl("delete", "reloadpolicies", "a-younger", "app", "a-named")
		harness.Await(wide, "Ready", "UpToDate")
		Expect(a.Rollouts()).To(Equal(rollouts{"web": 1}))
	})

	It("paces a ClusterReloadPolicy across namespaces, and halts copies of a broken value", func() {
		apps := []app{newApp(), newApp(), newApp()}
		team := "team=" + apps[0].Name
		for _, a := range apps {
			a.Run(configMap("config", "MODE: one"), reading("web"))
		}
		policy := clusterPolicy(apps[0].Name, "namespaceSelector: {matchLabels: {team: "+apps[0].Name+"}}, rollout: {maxConcurrent: 1, timeout: 3s}")
		harness.Await(policy, "Ready", "NoTargets")
		apps[0].MustKubectl("label", "namespace", apps[0].Name, apps[1].Name, team)
		harness.AwaitOutcome(policy, func() int64 { return policy.Status.Counts.Total }, BeEquivalentTo(2))
		apps[0].set("broken")
		Eventually(apps[0].Rollouts).Should(HaveKey("web"))
		apps[1].set("broken")
		apps[2].set("broken")
		Eventually(func() map[string]int64 {
			Expect(harness.Refresh(policy)).To(Succeed())
			return policy.Status.Counts.Reasons
		}).Should(Equal(map[string]int64{"RolloutFailed": 1, "Halted": 1}))
		Expect([]rollouts{apps[0].Rollouts(), apps[1].Rollouts(), apps[2].Rollouts()}).To(Equal([]rollouts{{"web": 1}, {}, {}}))
	})
})
