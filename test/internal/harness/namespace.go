package harness

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// Namespace is one spec's namespace, and the user whom kubectl and helm act as in it.
type Namespace struct {
	Name string
	User cluster.User
}

// NewNamespace creates a namespace that is ready for pods. Its deletion begins when the spec ends.
func NewNamespace() Namespace {
	GinkgoHelper()
	ctx := context.Background()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Expect(Client.Create(ctx, namespace)).To(Succeed())
	ns := Namespace{Name: namespace.Name, User: Cluster.User}
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			objects, _ := ns.Kubectl("get", "all")
			policies, _ := ns.Kubectl("get", "upkeep", "-o=yaml")
			GinkgoWriter.Printf("Namespace %s:\n%s\n%s", ns.Name, objects, policies)
		}
		Expect(client.IgnoreNotFound(Client.Delete(ctx, namespace))).To(Succeed())
		// At once, so that they cause no requests during the next spec.
		for _, kind := range []client.Object{&v1alpha1.PruneSet{}, &v1alpha1.ReloadPolicy{}, &v1alpha1.VolumePatch{}} {
			_ = Client.DeleteAllOf(ctx, kind, client.InNamespace(ns.Name)) // A suite may have no CRDs.
		}
	})
	if Cluster.Nodes != nil {
		Eventually(Refresh).WithArguments(&corev1.ServiceAccount{ObjectMeta: ns.Meta("default")}).Should(Succeed())
	}
	return ns
}

// Meta names an object in the namespace.
func (n Namespace) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: n.Name, Name: name}
}

// Kubectl runs the real kubectl in the namespace. It returns all output; a failure's error holds that text too.
func (n Namespace) Kubectl(args ...string) (string, error) { return n.Pipe("", args...) }

// MustKubectl is Kubectl for a command that has to succeed.
func (n Namespace) MustKubectl(args ...string) string {
	GinkgoHelper()
	output, err := n.Kubectl(args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}

// Pipe is Kubectl with standard input, as in Pipe(manifests, "replace", "-f-").
func (n Namespace) Pipe(stdin string, args ...string) (string, error) {
	return n.User.Kubectl(context.Background(), stdin, append([]string{"--namespace=" + n.Name}, args...)...)
}

// TryApply runs kubectl apply on YAML text, client-side unless the flags say otherwise.
func (n Namespace) TryApply(manifests string, flags ...string) (string, error) {
	// Without a document marker, kubectl takes YAML that opens with a brace for JSON.
	return n.Pipe("---\n"+manifests, append([]string{"apply", "-f-", "--openapi-patch=false"}, flags...)...)
}

// Helm runs the real helm in the namespace.
func (n Namespace) Helm(args ...string) (string, error) {
	return n.User.Helm(context.Background(), append([]string{"--namespace=" + n.Name}, args...)...)
}

// Restricted returns the namespace as a new user, who has these rights in it and no others.
func (n Namespace) Restricted(rules ...rbacv1.PolicyRule) Namespace {
	GinkgoHelper()
	ctx := context.Background()
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, GenerateName: "user-"}, Rules: slices.Concat(
		rules, []rbacv1.PolicyRule{Rule("", "namespaces", "get")},
	)}
	Expect(Client.Create(ctx, role)).To(Succeed())
	Expect(Client.Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: n.Meta(role.Name),
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	})).To(Succeed())
	user, err := Cluster.AddUser(role.Name)
	Expect(err).NotTo(HaveOccurred())

	// The authorizer learns of a binding a moment later. Reading the namespace itself shows that it has.
	restricted := NewClient(user)
	Eventually(restricted.Get).WithArguments(ctx, client.ObjectKey{Name: n.Name}, &corev1.Namespace{}).Should(Succeed())
	return Namespace{Name: n.Name, User: user}
}

// Rule is a right on one resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// Hold keeps pods from becoming ready until Release, so that a spec can look at a rollout midway.
func (n Namespace) Hold() { Cluster.Nodes.Hold(n.Name) }

// Release ends a Hold.
func (n Namespace) Release() { Cluster.Nodes.Release(n.Name) }

// Pod is a pod and what it started with, which is empty while it is Pending.
type Pod struct {
	corev1.Pod
	Started nodesim.Started
	Ready   bool
}

// Pods lists, by name, the pods that a selector such as "app=web" matches and that are not being deleted.
func (n Namespace) Pods(selector string) []Pod {
	GinkgoHelper()
	parsed, err := labels.Parse(selector)
	Expect(err).NotTo(HaveOccurred())
	var list corev1.PodList
	Expect(Client.List(context.Background(), &list,
		client.InNamespace(n.Name), client.MatchingLabelsSelector{Selector: parsed})).To(Succeed())
	var pods []Pod
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			started, _ := nodesim.StartedWith(&pod)
			pods = append(pods, Pod{Pod: pod, Started: started, Ready: nodesim.IsReady(&pod)})
		}
	}
	return pods
}

// PodUIDs identifies Pods, to show that they were or were not replaced.
func (n Namespace) PodUIDs(selector string) []types.UID {
	GinkgoHelper()
	return each(n.Pods(selector), func(pod Pod) types.UID { return pod.UID })
}

// Env is the value that each of Pods started with for a variable, or "".
func (n Namespace) Env(selector, name string) []string {
	GinkgoHelper()
	return each(n.Pods(selector), func(pod Pod) string { return pod.Started.Env[name] })
}

// File is the content that each of Pods started with at a path, or "".
func (n Namespace) File(selector, path string) []string {
	GinkgoHelper()
	return each(n.Pods(selector), func(pod Pod) string { return pod.Started.Files[path] })
}

// AwaitPods waits until there are exactly count Pods and all are ready.
func (n Namespace) AwaitPods(selector string, count int) []Pod {
	GinkgoHelper()
	var pods []Pod
	Eventually(func() []bool {
		pods = n.Pods(selector)
		return each(pods, func(pod Pod) bool { return pod.Ready })
	}).Should(HaveExactElements(slices.Repeat([]bool{true}, count)), "readiness of the pods with %s", selector)
	return pods
}

func each[T any](pods []Pod, pick func(Pod) T) []T {
	picked := make([]T, len(pods))
	for i, pod := range pods {
		picked[i] = pick(pod)
	}
	return picked
}

// Freeze sets the end of the namespace's freeze, for the rest of the spec at most.
func (n Namespace) Freeze(until string) {
	GinkgoHelper()
	n.MustKubectl("annotate", "--overwrite", "namespace", n.Name, "upkeep.dev/freeze-until="+until, "upkeep.dev/freeze-reason=a test")
	DeferCleanup(func() { n.MustKubectl("annotate", "namespace", n.Name, "upkeep.dev/freeze-until-") })
}
