package plugin_test

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

type planned struct {
	Name, PlanID string
	Items        []struct {
		v1alpha1.ObjectStatus
		Change bool
		Diff   string
	}
}

func (p planned) split() (changed []string, left []v1alpha1.ObjectStatus) {
	for _, item := range p.Items {
		if item.Change {
			changed = append(changed, item.Name)
		} else {
			left = append(left, item.ObjectStatus)
		}
	}
	return changed, left
}

var _ = Describe("plan", func() {
	var u user
	BeforeEach(func() { u = newUser() })
	plan := func(files string, code int) []planned {
		GinkgoHelper()
		return items[planned](u.pipe(files, "plan -f - -o json").must(code))
	}

	It("says for each key whether it is reloaded in place or needs a restart", func() {
		data := func(value string) string {
			return object("v1", "Secret", "db", "stringData: {password: "+value+", cert: "+value+", same: same}")
		}
		u.Run(join(data("first"), workload("Deployment", "files", mountsSecret, secretVolume),
			workload("Deployment", "both", readsSecret+", "+mountsSecret, secretVolume)))
		u.Apply(policy("ReloadPolicy", "all", "targets: [{selector: {}}], strategy: InPlace"))
		harness.AwaitReady(&v1alpha1.ReloadPolicy{ObjectMeta: u.Meta("all")})
		Expect(u.pipe(data(password), "plan -f -").must(1)).To(And(
			MatchRegexp(`restart +Deployment/both .*; needs a restart: key password of Secret/db; can be reloaded in place: key cert of Secret/db\n`),
			MatchRegexp(`reload +Deployment/files .*; can be reloaded in place: key cert of Secret/db, key password of Secret/db\n`),
			HaveSuffix("Plan: 1 to reload, 1 to restart.\n")))
	})

	It("of a release says what the PruneSet then does", func() {
		u.Apply(join(configMap("old", "1"), configMap("moved", "1"), configMap("used", "1"), configMap("next", "3"),
			workload("Deployment", "web", "envFrom: [{configMapRef: {name: used}}]", "")))
		files := join(configMap("moved", "2"), policy("PruneSet", "shop", "selector: {}, kinds: [cm], version: 2, approval: Manual, gracePeriod: 1s"))
		Expect(u.pipe(files, "plan -f -").must(1)).To(And(
			MatchRegexp(`delete +ConfigMap/old +ApprovalRequired`), MatchRegexp(`keep +ConfigMap/used +InUse: used by Deployment/web`),
			HaveSuffix("Plan: 1 to delete.\n")))
		foreseen := plan(files, 1)[0]
		Expect(u.MustKubectl("get", "prunesets")).To(ContainSubstring("No resources"))

		u.Apply(files)
		u.run("wait pruneset/shop").must(1)
		Expect(u.get("pruneset/shop", ".status.plan.id")).To(Equal(foreseen.PlanID))
		u.run("approve shop --yes").must(0)
		set := &v1alpha1.PruneSet{ObjectMeta: u.Meta("shop")}
		harness.AwaitReady(set)
		deleted, kept := foreseen.split()
		Expect(deleted).To(ConsistOf("old"))
		Expect(set.Status.Objects).To(ConsistOf(kept))
		Expect(u.get("configmaps", ".items[?(@.metadata.labels.version)].metadata.name")).To(Equal("moved next used"))
		plan(files, 0)
	})

	It("of VolumePatches says what they then do", func() {
		u.Apply(join(workload("Deployment", "web", "", ""), workload("Deployment", "taken", "", "{name: data, emptyDir: {}}")))
		const mount = "mounts: [{name: data, mountPath: /data}]"
		earlier := join(configMap("data", "1"),
			policy("VolumePatch", "first", "targets: [{selector: {}}], volumes: [{name: data, configMap: {name: data}}], "+mount))
		files := join(earlier, policy("VolumePatch", "second", "targets: [{name: web}], volumes: [{name: data, emptyDir: {}}], "+mount))
		Expect(u.pipe(files, "plan -f -").must(1)).To(And(MatchRegexp(`\+ +- mountPath: /data`), ContainSubstring("- name: main")))
		foreseen := plan(files, 1)
		patched, left := foreseen[0].split()
		Expect(patched).To(ConsistOf("web"))
		Expect(foreseen[1].Items).To(ConsistOf(HaveField("Reason", "Conflict")))
		Expect(u.get("deployment/web", ".metadata.generation")).To(Equal("1"))

		u.Apply(earlier)
		Eventually(u.File).WithArguments("app=web", "/data/key").Should(ConsistOf("value"))
		first := &v1alpha1.VolumePatch{ObjectMeta: u.Meta("first")}
		Eventually(harness.Targets).WithArguments(first).Should(ContainElements(left))
		u.Apply(files)
		Expect(u.run("wait volumepatch second").must(1)).To(ContainSubstring(foreseen[1].Items[0].Message))
	})

	It("of a ClusterVolumePatch says what it then does", func() {
		u.Apply(workload("Deployment", "web", "", ""))
		patch := policy("ClusterVolumePatch", u.Name, "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+u.Name+"}}, "+
			"targets: [{selector: {}}], env: [{name: MODE, value: set}]")
		patched, _ := plan(patch, 1)[0].split()
		Expect(patched).To(ConsistOf("web"))

		u.Apply(patch)
		DeferCleanup(func() { u.MustKubectl("delete", "cvp", u.Name) })
		u.run("wait cvp/" + u.Name).must(0)
		Expect(u.Env("app=web", "MODE")).To(HaveEach("set"))
		plan(patch, 0)
	})

	It("of a changed Secret says who then restarts", func() {
		reload := policy("ReloadPolicy", "all", "targets: [{selector: {}}], when: RestartRequired")
		u.Apply(join(secret("first"), workload("Deployment", "env", readsSecret, ""), workload("Deployment", "volume", mountsSecret, secretVolume)))
		u.AwaitPods("", 2)
		plan(join(reload, secret(password)), 0)
		u.Apply(reload)
		u.run("wait reloadpolicy/all").must(0)

		output := u.pipe(join(reload, secret(password)), "plan -f - -o json").must(1)
		Expect(output).NotTo(ContainSubstring(password))
		restarted, _ := items[planned](output)[0].split()
		Expect(restarted).To(ConsistOf("env"))

		Expect(u.pipe(secret(password), "plan -f -").must(1)).To(MatchRegexp(`^ReloadPolicy/all\n +restart +Deployment/env .*\n\nPlan: 1 to restart`))
		Expect(u.pipe(configMap("unrelated", "1"), "plan -f -").must(0)).To(Equal("Plan: nothing to do.\n"))

		spared := u.PodUIDs("app=volume")
		u.Apply(secret(password))
		u.run("wait reloadpolicy/all").must(0)
		Expect(u.Env("app=env", "PASSWORD")).To(ConsistOf(password))
		Expect(u.PodUIDs("app=volume")).To(Equal(spared))
	})

	It("takes a workload as the files would leave it", func() {
		reload := policy("ReloadPolicy", "all", "targets: [{selector: {}}]")
		same := workload("Deployment", "same", readsSecret, "")
		u.Apply(join(secret("first"), same, workload("Deployment", "edited", readsSecret, ""), reload))
		u.AwaitRolledOut()
		u.run("wait reloadpolicy/all").must(0)
		u.AwaitRolledOut()

		files := join(secret(password), same, workload("Deployment", "edited", readsSecret+", args: [new]", "{name: data, emptyDir: {}}"), reload)
		foreseen := plan(join(files, policy("VolumePatch", "late", "targets: [{name: edited}], volumes: [{name: data, emptyDir: {}}]")), 1)
		restarted, _ := foreseen[0].split()
		Expect(restarted).To(ConsistOf("same"))
		Expect(foreseen[1].Items).To(ConsistOf(HaveField("Reason", "Conflict")))
		Expect(u.Rollouts()).To(BeEmpty())

		u.Apply(files)
		u.run("wait reloadpolicy/all").must(0)
		Expect(u.Rollouts()).To(Equal(map[string]int{"same": 1, "edited": 1}))
		Expect(u.Deployment("edited").Spec.Template.Annotations).To(BeEmpty())
	})

	It("has nothing to do for a dry run, or a typo", func() {
		u.Apply(join(configMap("old", "1"), configMap("new", "2")))
		Expect(u.pipe(policy("PruneSet", "a", "selector: {}, kinds: [cm], version: 2, dryRun: true"), "plan -f -").must(0)).To(ContainSubstring("DryRun"))
		Expect(u.pipe(policy("PruneSet", "a", "selector: {}, kinds: [cm], version: 22"), "plan -f -").must(0)).To(ContainSubstring("CurrentVersionMissing"))
	})

	DescribeTable("exits with 2", func(stdin, flags, cause string) {
		r := u.pipe(stdin, "plan -f - "+flags)
		r.must(2)
		Expect(r.Err).To(ContainSubstring(cause))
	},
		Entry(nil, "", "", "empty"),
		Entry(nil, configMap("a", "1"), "", "no policy"),
		Entry(nil, policy("PruneSet", "a", "selector: {}, kinds: [cm], version: 2, kep: 1"), "", `document 1 (PruneSet/a): unknown field "spec.kep"`),
		Entry(nil, policy("PruneSet", "a", "selector: {}, kinds: [Servcie], version: 2"), "", `did you mean "Service"`),
		Entry(nil, policy("ReloadPolicy", "a", "targets: [{kind: Deplyment, name: a}]"), "", `did you mean "Deployment"`),
		Entry(nil, policy("PruneSet", "a", "selector: {}, kinds: [cm], version: 2"), "--as nobody", "forbidden"),
		Entry(nil, "", "-o wide", "json or yaml"),
	)

	It("needs neither the CRDs nor the manager", func(ctx context.Context) {
		bare, err := cluster.Start(ctx, cluster.Options{APIOnly: true, NoCRDs: true})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(bare.Stop)
		u = user{harness.Namespace{Name: "default", User: bare.User}}
		u.Apply(join(configMap("old", "1"), configMap("shared", "0"), configMap("new", "2"), workload("Deployment", "web", "", "")))

		plans := plan(join(
			policy("PruneSet", "shop", "selector: {}, kinds: [cm], version: 2"),
			policy("PruneSet", "other", "selector: {matchExpressions: [{key: version, operator: In, values: ['0']}]}, kinds: [cm], version: 0"),
			policy("ClusterReloadPolicy", "all", "namespaceSelector: {}, targets: [{selector: {}}]"),
			policy("VolumePatch", "scratch", "targets: [{name: web}], volumes: [{name: scratch, emptyDir: {}}]")), 1)
		var changed []string
		for _, each := range plans {
			names, _ := each.split()
			changed = slices.Concat(changed, names)
		}
		Expect(changed).To(ConsistOf("old", "web"))
		Expect(plans[2].Items).To(ConsistOf(HaveField("Name", "web")))

		for _, line := range []string{"status", "wait pruneset/shop", "apply --name shop --version 1 -f -"} {
			Expect(u.pipe(service("api"), line).Err).To(ContainSubstring("install Upkeep first"), line)
		}
		Expect(u.MustKubectl("get", "service/api", "--ignore-not-found")).To(BeEmpty())
	})
})
