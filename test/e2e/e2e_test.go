//go:build e2e

package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"upkeep.dev/upkeep/test/internal/scenario"
)

var _ = Describe("Upkeep", func() {
	for _, installer := range installers {
		Context("installed by "+installer.name, Label(installer.name), Ordered, func() { specs(installer) })
	}
})

func specs(installer installer) {
	scenarios := scenario.All(installer.name == "helm")
	failover := "upkeep-e2e-failover"
	namespaces := []string{failover}
	for _, s := range scenarios {
		namespaces = append(namespaces, "upkeep-e2e-"+s.Dir)
	}
	var uninstall func()

	BeforeAll(func(ctx context.Context) {
		for _, namespace := range namespaces {
			Expect(admin.CreateNamespace(ctx, namespace)).To(Succeed())
		}
		DeferCleanup(func() {
			// A namespace that still has pods is not looked at again for half their grace period.
			for _, namespace := range namespaces {
				kubectl("delete", "deployments,replicasets,pods", "--all", "--namespace", namespace, waiting)
			}
			kubectl(append([]string{"delete", "namespace", waiting}, namespaces...)...)
			kubectl("delete", "persistentvolume", "upkeep-sample-before", "upkeep-sample-after", "--ignore-not-found", waiting)
		})
		uninstall = sync.OnceFunc(installer.install(namespaces))
		DeferCleanup(uninstall)
		kubectl("rollout", "status", "deployment/upkeep-manager", "--namespace", system, waiting)
	})

	JustAfterEach(func() {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(managerLogs())
		}
	})

	It("plays the scenarios", func(ctx context.Context) {
		var all errgroup.Group
		for i, s := range scenarios {
			all.Go(func() error {
				var story bytes.Buffer
				if err := s.Play(ctx, scenario.Stage{User: admin, Namespace: namespaces[i+1], Inspector: byExec{}, Out: &story}); err != nil {
					return fmt.Errorf("%s: %w\n%s", s.Dir, err, &story)
				}
				return nil
			})
		}
		Expect(all.Wait()).To(Succeed())
	})

	// What a kubelet does with a crash or a file is the same however Upkeep was installed.
	switch installer.name {
	case "kustomize":
		It("stalls on crashes, takes bad configs back, reloads in place, and tells when a password is delivered", func(ctx context.Context) {
			// The first four have limits on their time, so the rest leave the node to them until the crashes have been seen.
			crashed := make(chan struct{})
			later := func(part func(context.Context, string)) func(context.Context, string) {
				return func(ctx context.Context, namespace string) {
					<-crashed
					part(ctx, namespace)
				}
			}
			together(ctx, map[string]func(context.Context, string){
				"crashes": func(ctx context.Context, namespace string) {
					defer close(crashed)
					stallOnCrashes(ctx, namespace)
				},
				"rollback": rollBackALateCrash, "canary": stopALateCrashByDefault, "in-place": reloadInPlace,
				"drain": later(waitForADrain), "immutable": later(recreateImmutable), "immutable-governed": later(recreateGovernedImmutable),
				"quota": later(rotateUnderAFullQuota), "unready": later(rollBackUnreadyPods),
			})
		})
	case "helm":
		It("gives a CA bundle to every pod of three namespaces, and takes it off again", trustEverywhere)
		It("keeps a bad value from all pods but one, also one that only serves errors, and leaves every pinned pod able to start", func(ctx context.Context) {
			together(ctx, map[string]func(context.Context, string){
				"pinned": pinSixServices, "copy-deleted": loseACopy, "copy-quota": pinUnderAFullQuota, "restored": restorePinned,
				"policy-deleted": deletePinningPolicy, "checks": checkTwelveServices,
			})
		})
		It("leaves them able to start when the manager is down, has lost its key, or answers too late", pinWithoutTheManager)
	}

	It("holds a policy's author to their own rights", func(ctx context.Context) {
		kubectl("create", "role", "author", "--namespace", failover, "--verb=create", "--resource=reloadpolicies")
		kubectl("create", "rolebinding", "author", "--namespace", failover, "--role=author", "--user=author")
		Eventually(func() error {
			_, err := admin.Kubectl(ctx, pacedPolicy, "create", "--namespace", failover, "--as=author", "--dry-run=server", "-f-")
			return err
		}).Should(MatchError(ContainSubstring("you may not patch")))
	})

	It("has lacked no right", func() {
		// The manager quotes a full quota's refusal of a pod.
		Expect(strings.ReplaceAll(managerLogs(), "is forbidden: exceeded quota", "")).NotTo(ContainSubstring("is forbidden"))
	})

	It("finishes a rollout whose leader is killed, restarting each workload once", func() { killLeaderMidRollout(failover) })

	It("uninstalls without restarting or deleting anything", func() {
		By("leaving a VolumePatch on a Deployment, beside the one on a ReplicaSet")
		pipe(scratchPatch, "apply", "--namespace", failover, "-f-")
		kubectl("wait", "--for=condition=Ready", "volumepatch/scratch", "--namespace", failover, waiting)
		Eventually(func() string { return inventory(namespaces) }).ShouldNot(ContainSubstring("deleted="))
		before := inventory(namespaces)

		By("replacing every replica first, so that the uninstall meets a change of leader")
		kubectl("delete", "pods", "--namespace", system, ours, "--wait=false")
		uninstall()
		Expect(kubectl("get", "crd,clusterroles,validatingadmissionpolicies,mutatingwebhookconfigurations", "-o=name")).NotTo(ContainSubstring("upkeep"))
		Expect(inventory(namespaces)).To(Equal(before))

		By("starting pods again, from templates that may still have pins")
		last := "--namespace=" + namespaces[len(namespaces)-1]
		kubectl("delete", "pods", "--all", last, "--wait=false")
		Eventually(kubectl).WithArguments("get", "pods", last, "-o=yaml").ShouldNot(ContainSubstring("deletionTimestamp"))
		kubectl("wait", "--for=condition=Ready", "pods", "--all", last, waiting)
	})
}

func managerLogs() string {
	logs, _ := admin.Kubectl(context.Background(), "", "logs", "--namespace", system, ours, "--tail=-1")
	return logs
}

// inventory identifies the users' objects, the specs of their workloads and the containers that run.
// History is Upkeep's own, and goes with its policy.
func inventory(namespaces []string) string {
	const template = `{{range .items}}{{.kind}}/{{.metadata.name}} {{.metadata.uid}} {{.metadata.generation}}
{{- with .metadata.deletionTimestamp}} deleted={{.}}{{end}}
{{- with .status}}{{range .containerStatuses}} {{.containerID}}{{end}}{{end}}{{"\n"}}{{end}}`
	var all strings.Builder
	for _, namespace := range namespaces {
		fmt.Fprintln(&all, kubectl("get", "all,configmaps,secrets,pvc", "--namespace", namespace,
			"--selector=!upkeep.dev/history", "-o=go-template="+template))
	}
	return all.String()
}

// In the workload named "a", a pod with the new config is unready until the test lets it go.
const gatedWorkload = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
      - name: nginx
        image: nginx:1.27
        envFrom: [{configMapRef: {name: shared}}]
        readinessProbe:
          exec: {command: [sh, -c, 'test "$MODE-%[1]s" != new-a || test -e /dev/shm/go']}
          periodSeconds: 1
`

const pacedPolicy = `
apiVersion: upkeep.dev/v1alpha1
kind: ReloadPolicy
metadata: {name: paced}
spec: {targets: [{selector: {}}], debounce: 0s, rollout: {maxConcurrent: 1, canary: 0}}
`

const scratchPatch = `
apiVersion: upkeep.dev/v1alpha1
kind: VolumePatch
metadata: {name: scratch}
spec: {targets: [{name: b}], volumes: [{name: scratch, emptyDir: {}}], mounts: [{name: scratch, mountPath: /scratch}]}
`

func killLeaderMidRollout(namespace string) {
	in := "--namespace=" + namespace
	revisions := func() string {
		return kubectl("get", "deployments", in, "-o=jsonpath={"+revisionsPath+"}")
	}
	leader := func() string {
		pod, _, _ := strings.Cut(kubectl("get", "lease/upkeep", "--namespace", system, "-o=jsonpath={.spec.holderIdentity}"), "_")
		return pod
	}
	workloads := []string{"a", "b", "c"}
	kubectl("create", "configmap", "shared", in, "--from-literal=MODE=old")
	for _, name := range workloads {
		pipe(fmt.Sprintf(gatedWorkload, name), "apply", in, "-f-")
	}
	kubectl("rollout", "status", "deployments", in, waiting)
	pipe(pacedPolicy, "apply", in, "-f-")
	kubectl("wait", "--for=condition=Ready", "reloadpolicy/paced", in, waiting)

	kubectl("patch", "configmap/shared", in, "-p", `{"data":{"MODE":"new"}}`)
	Eventually(revisions).Should(Equal("2 1 1"))

	killed := leader()
	kubectl("delete", "pod", killed, "--namespace", system, "--grace-period=0", "--force")
	Eventually(leader).ShouldNot(BeElementOf(killed, ""))
	Consistently(revisions, "3s", "500ms").Should(Equal("2 1 1"), "the new leader has to know that the slot is taken")

	Eventually(func() error {
		newest := kubectl("get", "pods", in, "-l=app=a", "--sort-by=.metadata.creationTimestamp", "-o=jsonpath={.items[-1].metadata.name}")
		_, err := admin.Kubectl(context.Background(), "", "exec", newest, in, "--", "touch", "/dev/shm/go")
		return err
	}).Should(Succeed())
	Eventually(revisions).Should(Equal("2 2 2"))
	kubectl("wait", "--for=condition=Ready", "reloadpolicy/paced", in, waiting)
	Expect(revisions()).To(Equal("2 2 2"))
	for _, name := range workloads {
		Expect(kubectl("exec", "deployment/"+name, in, "--", "sh", "-c", "echo $MODE")).To(Equal("new"))
	}
}
