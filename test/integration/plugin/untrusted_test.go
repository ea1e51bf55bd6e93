package plugin_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/harness"
)

// packed is the data of a Secret that holds a whole backup, or a whole value of a history.
func packed(document string) map[string][]byte {
	GinkgoHelper()
	var data bytes.Buffer
	packer := gzip.NewWriter(&data)
	Expect(packer.Write([]byte(document))).Error().NotTo(HaveOccurred())
	Expect(packer.Close()).To(Succeed())
	return map[string][]byte{"v1.json.gz": data.Bytes()}
}

var _ = Describe("What someone else has written", func() {
	var u user
	BeforeEach(func() { u = newUser() })

	// edited gives ConfigMap/config a history of two values, and returns the Secret of the first.
	edited := func(ctx context.Context, second string) *corev1.Secret {
		GinkgoHelper()
		u.Run(harness.ConfigMap("config", "MODE: one"), harness.Workload{Name: "web", Container: "envFrom: [{configMapRef: {name: config}}]"})
		u.Apply(policy("ReloadPolicy", "app", "targets: [{name: web}], debounce: 0s, history: {}"))
		Eventually(func() string { return u.run("history cm/config").Out }).Should(ContainSubstring("Healthy"))
		var first corev1.SecretList
		Expect(harness.Client.List(ctx, &first, client.InNamespace(u.Name), client.HasLabels{v1alpha1.HistoryLabel})).To(Succeed())
		Expect(first.Items).To(HaveLen(1))
		u.Apply(harness.ConfigMap("config", "MODE: "+second))
		Eventually(func() int { return strings.Count(u.run("history cm/config").Out, "Healthy") }).Should(Equal(2))
		return &first.Items[0]
	}
	replace := func(ctx context.Context, stored *corev1.Secret, document string) {
		GinkgoHelper()
		Expect(harness.Manager.Stop()).To(Succeed())
		Expect(harness.Refresh(stored)).To(Succeed())
		Expect(harness.Client.Delete(ctx, stored)).To(Succeed())
		stored.ResourceVersion, stored.Data = "", packed(document)
		Expect(harness.Client.Create(ctx, stored)).To(Succeed())
		Expect(harness.Manager.Start()).To(Succeed())
	}

	It("as a backup is shown, and restored only with consent", func(ctx context.Context) {
		u.pipe(join(service("old"), noGrace), "apply --name shop --version 1 --wait -f -").must(0)
		u.pipe(join(service("new"), noGrace), "apply --name shop --version 2 --wait -f -").must(0)
		forged := &corev1.Secret{ObjectMeta: u.Meta("forged"), Type: "upkeep.dev/backup", Data: packed(`{"pruneSet": "shop", "objects": [
			{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "mine"}, "roleRef": {"kind": "ClusterRole", "name": "admin"}},
			{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "a\u001b[2J\nb"}}]}`)}
		forged.Labels = map[string]string{v1alpha1.BackupLabel: "forged"}
		forged.Annotations = map[string]string{v1alpha1.BackupOfAnnotation: "shop", "upkeep.dev/part": "1/1"}
		Expect(harness.Client.Create(ctx, forged)).To(Succeed())

		Expect(u.run("restore shop --list").must(0)).To(ContainSubstring(`Role/a\u001b[2J\nb`))
		r := u.run("restore shop")
		r.must(1)
		Expect(r.Err).To(And(ContainSubstring("name: admin"), ContainSubstring("--yes"), Not(ContainSubstring("Service/old"))))
		Expect(u.get("rolebindings", ".items")).To(Equal("[]"))

		By("asking nothing about the manager's own, even of a user who cannot read its key")
		tenant := user{u.Restricted(
			harness.Rule("", "secrets", "list"), harness.Rule("", "services", "get", "create"), harness.Rule("upkeep.dev", "prunesets", "list"))}
		tenant.run("restore shop service/old").must(0)

		u.run("restore shop rolebinding/mine --yes").must(0)
		Expect(u.get("rolebinding/mine", ".roleRef.name")).To(Equal("admin"))
	})

	It("into a history is shown, and undone to only with consent", func(ctx context.Context) {
		replace(ctx, edited(ctx, "two"), `{"text": {"MODE": "planted"}}`)
		r := u.run("undo cm/config --to 1")
		r.must(1)
		Expect(r.Err).To(And(ContainSubstring("+MODE: planted"), ContainSubstring("--yes")))
		Expect(u.get("configmap/config", ".data.MODE")).To(Equal("two"))
		u.run("undo cm/config --to 1 --yes").must(0)
		Expect(u.get("configmap/config", ".data.MODE")).To(Equal("planted"))
	})

	It("is not unpacked past what a source can hold", func(ctx context.Context) {
		replace(ctx, edited(ctx, "two"), `{"text": {"MODE": "`+strings.Repeat("a", 127<<20)+`"}}`)
		Expect(u.run("undo cm/config --to 1 --yes").Err).To(ContainSubstring("larger than a ConfigMap or Secret can be"))
		u.run("wait reloadpolicy/app").must(0)
	})

	It("cannot reorder the text of a terminal", func(ctx context.Context) {
		edited(ctx, `"a\u202eb"`)
		for _, format := range []string{"", "-o yaml", "-o json"} {
			Expect(u.run("history cm/config --diff "+format).must(0)).To(And(MatchRegexp(`(?i)a\\u202eb`), Not(ContainSubstring("\u202e"))), format)
		}
	})

	It("as a quantity that would take hours to read is refused by plan", func() {
		const tiny = "{name: v, emptyDir: {sizeLimit: '1e-999999999'}}"
		for _, manifest := range []string{policy("VolumePatch", "tiny", "targets: [{name: web}], volumes: ["+tiny+"]"), workload("Deployment", "web", "", tiny)} {
			r := u.pipe(manifest, "plan -f -")
			r.must(2)
			Expect(r.Err).To(ContainSubstring("a quantity may have"))
		}
	})

	It("as a kustomization cannot expand without end", func() {
		lines := []string{"apiVersion: v1", "kind: ConfigMap", "metadata: {name: a}", "x0: &x0 [a, a, a, a, a, a, a, a, a]"}
		for level := 1; level < 10; level++ {
			lines = append(lines, fmt.Sprintf("x%[1]d: &x%[1]d [%s]", level, strings.Repeat(fmt.Sprintf("*x%d, ", level-1), 9)))
		}
		patch := strings.Join(lines, "\n")
		r := u.run("plan -k " + folder("a.yaml", configMap("a", "1"), "kustomization.yaml", fmt.Sprintf("resources: [a.yaml]\npatches: [{patch: %q}]", patch)))
		r.must(2)
		Expect(r.Err).To(ContainSubstring("aliases"))
	})
})
