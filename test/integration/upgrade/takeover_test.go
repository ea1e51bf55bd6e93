package upgrade_test

import (
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

var (
	seriesLine = regexp.MustCompile(`(?m)^((?:upkeep|reloader|controller_runtime|workqueue)_\w+)(\{.*\})? `)
	labelName  = regexp.MustCompile(`controller="\w+"|\w+=`)
)

// metrics lists each metric that is served, with the names of its labels and the controller that it is about.
func metrics(address string) (served []string) {
	GinkgoHelper()
	for _, match := range seriesLine.FindAllStringSubmatch(harness.Metrics(address), -1) {
		served = append(served, match[1]+" "+strings.Join(labelName.FindAllString(match[2], -1), ""))
	}
	return served
}

func versioned(name, set, version string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", labels: {set: " + set + ", version: '" + version + "'}}, data: {a: " + name + "}}"
}

var _ = Describe("A manager that takes over from 0.1.0", Ordered, func() { takesOver(v010) })

var _ = Describe("A manager that takes over from 0.2.0", Ordered, func() { takesOver(v020) })

// takesOver has a release leave each kind of policy in each state that all releases have.
func takesOver(commit string) {
	const (
		impatient   = "rollout: {maxConcurrent: 1, timeout: 3s}"
		scratch     = "volumes: [{name: scratch, emptyDir: {}}], mounts: [{name: scratch, mountPath: /scratch}]"
		unmountable = "volumes: [{name: nfs, nfs: {server: unreachable, path: /}}], mounts: [{name: nfs, mountPath: /nfs}]"
	)
	var (
		ns, tenant               harness.Namespace
		settled, pending, halted *v1alpha1.ReloadPolicy
		applied, rolledBack      *v1alpha1.VolumePatch
		unapproved, pruned       *v1alpha1.PruneSet

		planID, metricsAddress string
		releasedMetrics        []string
		writes                 func() []cluster.Request
		rollouts               map[string]int
	)
	set := func(config, mode string) { ns.Apply(harness.ConfigMap(config, "MODE: "+mode)) }
	edit := func(policy, spec string) { ns.MustKubectl("patch", policy, "--type=merge", "-p", `{"spec":`+spec+`}`) }
	configMaps := func() string {
		return ns.MustKubectl("get", "configmaps", "-l=set", "-o=jsonpath={.items[*].metadata.name}")
	}
	expectAsLeft := func() {
		GinkgoHelper()
		harness.Await(settled, "Ready", "UpToDate")
		harness.Await(pending, "Reconciling", "Debouncing")
		Eventually(harness.Reasons).WithArguments(halted).Should(Equal(reasons{"failed": "RolloutFailed", "held": "Halted"}))
		harness.Await(applied, "Ready", "Applied")
		Eventually(harness.Reasons).WithArguments(rolledBack).Should(Equal(reasons{"undone": "RolledBack", "waiting": "Halted"}))
		Eventually(harness.Await).WithArguments(rolledBack, "Stalled", "RolledBack").ShouldNot(ContainSubstring("the rollback:"))
		harness.Await(unapproved, "Stalled", "ApprovalRequired")
		harness.Await(pruned, "Ready", "Pruned")
	}

	BeforeAll(func() {
		old, address := installFirst(releaseAt(commit))
		ns = harness.NewNamespace()
		settled, pending, halted = &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("settled")}, &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("pending")}, &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("halted")}
		applied, rolledBack = &v1alpha1.VolumePatch{ObjectMeta: ns.Meta("applied")}, &v1alpha1.VolumePatch{ObjectMeta: ns.Meta("rolled-back")}
		unapproved, pruned = &v1alpha1.PruneSet{ObjectMeta: ns.Meta("unapproved")}, &v1alpha1.PruneSet{ObjectMeta: ns.Meta("pruned")}

		ns.Run(harness.Documents(
			harness.ConfigMap("settled", "MODE: one"), harness.ConfigMap("pending", "MODE: one"), harness.ConfigMap("shared", "MODE: one"),
			versioned("a-old", "a", "1"), versioned("a-new", "a", "2"), versioned("b-old", "b", "1"), versioned("b-new", "b", "2"),
		), reading("settled", "settled"), reading("pending", "pending"), reading("failed", "shared"), reading("held", "shared"),
			harness.Workload{Name: "applied"}, harness.Workload{Name: "undone"}, harness.Workload{Name: "waiting"})
		ns.Apply(harness.Documents(
			harness.AsWritten("ReloadPolicy", "settled", "targets: [{name: settled}], debounce: 0s"),
			harness.AsWritten("ReloadPolicy", "pending", "targets: [{name: pending}], debounce: 1h"),
			harness.AsWritten("ReloadPolicy", "halted", "targets: [{name: failed}, {name: held}], debounce: 0s", impatient),
			harness.AsWritten("VolumePatch", "applied", "targets: [{name: applied}]", scratch),
			harness.AsWritten("VolumePatch", "rolled-back", "targets: [{name: undone}, {name: waiting}]", unmountable, impatient),
			harness.AsWritten("PruneSet", "unapproved", "selector: {matchLabels: {set: a}}, kinds: [cm], version: 2, gracePeriod: 0s, approval: Manual"),
			harness.AsWritten("PruneSet", "pruned", "selector: {matchLabels: {set: b}}, kinds: [cm], version: 2, gracePeriod: 0s"),
		))
		for _, policy := range []client.Object{settled, pending, halted} {
			harness.Await(policy, "Ready", "UpToDate")
		}
		ns.Apply(harness.Documents(harness.ConfigMap("settled", "MODE: two"), harness.ConfigMap("pending", "MODE: two"), harness.ConfigMap("shared", "MODE: broken")))
		Eventually(ns.Env).WithArguments("app=settled", "MODE").Should(ConsistOf("two"))
		harness.Reevaluate(settled)
		expectAsLeft()
		// The old manager's last write ends the rollback in its record: 0.1.0 drops the rollout, and 0.2.0 marks it.
		Eventually(func() string { return ns.Deployment("undone").Annotations[v1alpha1.VolumeRecordAnnotation] }).Should(
			Or(Not(ContainSubstring(`"rollout"`)), ContainSubstring(`"completed"`)))
		planID, rollouts, releasedMetrics = unapproved.Status.Plan.ID, ns.Rollouts(), metrics(address)
		Expect(old.Stop()).To(Succeed())

		// The released CRDs let this in, and the released manager would spin on it, as a typed client here would.
		tenant = harness.NewNamespace()
		tiny := harness.AsWritten("VolumePatch", "tiny", "targets: [{name: a}], volumes: [{name: v, emptyDir: {sizeLimit: '1e-999999999'}}]")
		Expect(tenant.TryApply(tiny)).Error().NotTo(HaveOccurred())

		writes = recordWrites(ns)
		_, metricsAddress = install(checkout())
	})

	It("finds each policy as it was left, and writes to nothing of the user's but a failure's record", func() {
		for _, policy := range []client.Object{settled, pending, halted, applied, rolledBack, unapproved, pruned} {
			harness.Reevaluate(policy)
		}
		expectAsLeft()
		Expect(unapproved.Status.Plan.ID).To(Equal(planID))
		checkpoint := And(HaveField("Verb", "patch"), HaveField("Resource", "prunesets"))
		evidence := And(HaveField("Verb", "patch"), HaveField("Name", "failed")) // Its record gains the cause of its failure.
		Consistently(writes).Should(Or(BeEmpty(), HaveEach(Or(checkpoint, evidence))))
		Expect(ns.Rollouts()).To(Equal(rollouts))
		Expect(harness.Refresh(pruned)).To(Succeed())
		Expect(pruned.Annotations).To(HaveKey(v1alpha1.CheckpointAnnotation))
	})

	It("stalls a stored patch whose quantity would take hours to read, and lets it be deleted", func() {
		tenant.MustKubectl("wait", "--for=condition=Stalled", "volumepatch/tiny")
		Expect(tenant.MustKubectl("get", "volumepatch/tiny")).To(MatchRegexp("InvalidSpec.*quantity"))
		tenant.MustKubectl("delete", "volumepatch/tiny", "--timeout=1m")
	})

	It("has today's defaults after the changelog's commands, which restart, retry and delete nothing", func() {
		Expect(ns.Shell("", harness.FilesOf("../CHANGELOG.md", "--all-namespaces", "")["defaults.sh"], "")).Error().NotTo(HaveOccurred())
		Expect(ns.MustKubectl("get", "rp,vp", "-o=jsonpath={..spec.rollout.canary}{..spec.rollout.bake}")).To(Equal("1 1 1 1 1"))
		Expect(ns.MustKubectl("get", "ps", "-o=jsonpath={..spec.requireReplacement}")).To(Equal("true true"))
		for _, policy := range []client.Object{settled, pending, halted, applied, rolledBack, unapproved, pruned} {
			harness.Reevaluate(policy)
		}
		expectAsLeft()
		Expect(ns.Rollouts()).To(Equal(rollouts))
		Expect(configMaps()).To(Equal("a-new a-old b-new"))
	})

	It("restarts for the next change, and for the one that was pending", func() {
		set("settled", "three")
		edit("reloadpolicy/pending", `{"debounce":"0s"}`)
		Eventually(ns.Env).WithArguments("app in (pending, settled)", "MODE").Should(HaveExactElements("two", "three"))
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("settled", 2), HaveKeyWithValue("pending", 1)))
	})

	It("lifts the halt when the value is fixed", func() {
		edit("reloadpolicy/halted", `{"rollout":{"timeout":"10m","bake":"0s"}}`)
		set("shared", "fixed")
		Eventually(ns.Env).WithArguments("app in (failed, held)", "MODE").Should(HaveExactElements("fixed", "fixed"))
		Expect(ns.Rollouts()).To(And(HaveKeyWithValue("failed", 2), HaveKeyWithValue("held", 1)))
	})

	It("takes the applied volume off, and tries the rolled-back patch again once it is edited", func() {
		ns.MustKubectl("delete", "volumepatch/applied", "--timeout=2m")
		Expect(ns.PodSpec("applied").Volumes).To(BeEmpty())
		ns.Apply(harness.Policy("VolumePatch", "rolled-back", "targets: [{name: undone}, {name: waiting}]", scratch))
		harness.Await(rolledBack, "Ready", "Applied")
	})

	It("takes the approval of the earlier plan, and restores from the earlier backup", func() {
		ns.MustKubectl("annotate", "pruneset/unapproved", "upkeep.dev/approve="+planID)
		Eventually(configMaps).Should(Equal("a-new b-new"))
		run(checkout().plugin, "restore", "pruned", "--yes", "--namespace", ns.Name)
		Expect(ns.MustKubectl("get", "configmap/b-old", "-o=jsonpath={.data.a}")).To(Equal("b-old"))
	})

	It("serves every metric that was released", func() {
		// Some series exist only once there is a history, a rollback, or a workload that is held.
		edit("reloadpolicy/settled", `{"history":{}}`)
		ns.Apply(harness.AsWritten("VolumePatch", "rolled-back", "targets: [{name: undone}, {name: waiting}]", unmountable, impatient))
		harness.Await(rolledBack, "Stalled", "RolledBack")
		Expect(releasedMetrics).To(ContainElements("upkeep_restarts_total kind=policy=policy_namespace=", "reloader_reload_executed_total success="))
		Eventually(func() []string { return missing(releasedMetrics, metrics(metricsAddress)) }, "10s").Should(BeEmpty())
	})
}
