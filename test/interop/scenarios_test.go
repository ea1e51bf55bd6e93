//go:build interop

package interop_test

import (
	"fmt"
	"maps"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// deployer is a tool that keeps one namespace as some manifests say, and corrects drift.
type deployer interface {
	// commit declares the ConfigMap and the other objects anew, and returns once the tool has applied them.
	commit(config string, others ...string)
	// correctDrift returns once the tool has applied the last commit again, if it saw a need to.
	correctDrift()
	// release declares a version of the manual's kustomize recipe, with the PruneSet last. It returns once the tool has
	// applied it, or has reported the refusal.
	release(recipe harness.Files, refused bool)
}

const (
	// quiet is how long a fight would take to show.
	quiet   = 6 * time.Second
	reading = "envFrom: [{configMapRef: {name: config}}]"
	scratch = `volumes: [{name: scratch, emptyDir: {}}], mounts: [{name: scratch, mountPath: /scratch}], env: [{name: TMPDIR, value: /scratch}]`
)

type rollouts = map[string]int

func mode(value string) string { return harness.ConfigMap("config", "MODE: "+value) }

func reloading(spec string) string {
	policy := harness.Policy("ReloadPolicy", "web", "targets: [{selector: {}}]", spec)
	return strings.Replace(policy, "{name: web}", "{name: web, annotations: {upkeep.dev/requested-at: config-hash}}", 1)
}

func owning(kind, image string, volumes ...string) harness.Workload {
	w := harness.Workload{Kind: kind, Name: "web", Image: image, Container: reading + ", volumeMounts: [{name: own, mountPath: /own}]"}
	w.Pod = "volumes: [" + strings.Join(append([]string{"{name: own, emptyDir: {}}"}, volumes...), ", ") + "]"
	if kind == "Rollout" {
		w.Spec = "replicas: 1, strategy: {canary: {}}"
	}
	return w
}

func replicaSets(ns harness.Namespace) []string {
	return strings.Fields(ns.MustKubectl("get", "replicasets", "-o=name"))
}

// scenarios are what every GitOps tool has to pass.
func scenarios(newDeployer func(harness.Namespace) deployer) {
	var ns harness.Namespace
	var tool deployer
	var policy *v1alpha1.ReloadPolicy
	BeforeEach(func() {
		ns = harness.NewNamespace()
		tool, policy = newDeployer(ns), &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("web")}
	})
	web := owning("Deployment", "app").String()

	It("rolls once for each commit of config", func() {
		for i := range 3 {
			tool.commit(mode(fmt.Sprint("v", i)), web, reloading(""))
			Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf(fmt.Sprint("v", i)))
			harness.AwaitReady(policy)
			tool.correctDrift()
		}
		Consistently(ns.Rollouts, quiet).Should(Equal(rollouts{"web": 2}))
	})

	It("ends in KnownBad, with no fight, when it undoes a rollback", func() {
		guarded := reloading("rollout: {maxRestarts: 1, onFailure: Rollback}")
		tool.commit(mode("good"), web, guarded)
		ns.AwaitRolledOut()
		harness.AwaitReady(policy)
		tool.commit(mode(nodesim.Crashes), web, guarded)
		Eventually(harness.Notes).WithArguments(policy).Should(ContainElement(HavePrefix("RolledBack")))
		tool.correctDrift()
		harness.Await(policy, "Stalled", "KnownBad")

		state := func() string {
			return ns.MustKubectl("get", "configmap/config", "-o=jsonpath={.metadata.resourceVersion}") + fmt.Sprint(ns.Rollouts())
		}
		before := state()
		tool.correctDrift()
		Consistently(state, quiet).Should(Equal(before))
		tool.commit(mode("fixed"), web, guarded)
		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("fixed"))
		harness.AwaitReady(policy)
	})

	It("stays in sync while a pinned workload stays back from a bad commit, and rolls each once for the fix", func() {
		inject()
		pinned := reloading("strategy: Pinned, rollout: {canary: 1, bake: 5s, maxRestarts: 1}")
		tool.commit(mode("good"), pinned)
		harness.AwaitReady(policy)
		app := []string{pinned, web, harness.Workload{Name: "worker", Container: reading}.String()}
		tool.commit(mode("good"), app...)
		harness.AwaitOutcome(policy, func() map[string]string { return harness.Reasons(policy) }, And(HaveLen(2), HaveEach("UpToDate")))
		ns.AwaitRolledOut()
		pods := ns.PodUIDs("")

		tool.commit(mode(nodesim.Crashes), app...)
		harness.Await(policy, "Stalled", "RolledBack")
		Eventually(ns.PodUIDs).WithArguments("").Should(Equal(pods))
		for range 2 {
			tool.correctDrift()
		}
		Consistently(ns.PodUIDs, quiet).WithArguments("").Should(Equal(pods))
		ns.MustKubectl("delete", "pods", "--all")
		Eventually(ns.Env).WithArguments("", "MODE").Should(HaveExactElements("good", "good"))
		Expect(ns.MustKubectl("get", "configmap/config", "-o=jsonpath={.data.MODE}")).To(Equal(nodesim.Crashes))
		Expect(ns.Rollouts()).To(Equal(rollouts{"web": 2}))

		tool.commit(mode("fixed"), app...)
		harness.AwaitOutcome(policy, func() []string { return ns.Env("", "MODE") }, HaveExactElements("fixed", "fixed"))
		tool.correctDrift()
		Consistently(ns.Rollouts, quiet).Should(Equal(rollouts{"web": 3, "worker": 1}))
	})

	DescribeTable("leaves a VolumePatch on a Deployment", func(injection bool, firstRollouts int) {
		if injection {
			inject()
		}
		patch := &v1alpha1.VolumePatch{ObjectMeta: ns.Meta("scratch")}
		ns.Apply(harness.Policy("VolumePatch", "scratch", "targets: [{selector: {}}]", scratch))
		harness.AwaitReady(patch)
		for i, image := range []string{"app", "app2"} {
			tool.commit(mode("one"), owning("Deployment", image).String())
			Eventually(ns.Env).WithArguments("app=web", "TMPDIR").Should(ConsistOf("/scratch"))
			tool.correctDrift()
			harness.AwaitOutcome(patch, func() []string { return replicaSets(ns) }, HaveLen(firstRollouts+i))
		}
		Consistently(replicaSets, quiet).WithArguments(ns).Should(HaveLen(firstRollouts + 1))
	}, Entry("without injection", false, 2), Entry("with it", true, 1))

	It("prunes nothing while an object is refused", func() {
		recipe := func(version int, oldNew ...string) harness.Files {
			return manual("prune-recipes.md", ns, append(oldNew, `version: "1"`, fmt.Sprintf(`version: "%d"`, version))...)
		}
		services := func() []string { return strings.Fields(ns.MustKubectl("get", "services", "-o=name")) }
		first := recipe(1)
		maps.Copy(first, harness.Files{"web.yaml": first["web.yaml"] + "---\n" + oldService})
		tool.release(first, false)
		Eventually(services).Should(ConsistOf("service/old", "service/web"))

		tool.release(recipe(2, "port: 80", "port: 99999"), true)
		Consistently(services, quiet).Should(ConsistOf("service/old", "service/web"))
		Expect(ns.MustKubectl("get", "pruneset/shop", "-o=jsonpath={.spec.version}")).To(Equal("1"))

		// With requireReplacement, a Service goes by itself only for one that takes its place.
		last := recipe(3)
		last["web.yaml"] += "---\n" + strings.Replace(oldService, "name: old", "name: new", 1)
		tool.release(last, false)
		Eventually(services).Should(ConsistOf("service/new", "service/web"))
	})
}

const oldService = "apiVersion: v1\nkind: Service\nmetadata: {name: old}\nspec: {type: ExternalName, externalName: example.com}\n"
