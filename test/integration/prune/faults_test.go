package prune_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

// saved reads the ConfigMaps in the backups, by the documented format alone.
func (a app) saved() (objects []corev1.ConfigMap) {
	GinkgoHelper()
	packed := map[string][]byte{}
	for _, part := range a.backups() {
		id := part.Labels[v1alpha1.BackupLabel]
		packed[id] = append(packed[id], part.Data["v1.json.gz"]...)
	}
	for _, data := range packed {
		unpacked, err := gzip.NewReader(bytes.NewReader(data))
		Expect(err).NotTo(HaveOccurred())
		var backup struct{ Objects []corev1.ConfigMap }
		Expect(json.NewDecoder(unpacked).Decode(&backup)).To(Succeed())
		objects = append(objects, backup.Objects...)
	}
	return objects
}

var _ = Describe("A deletion", func() {
	const backingUp, recording, deleting = "POST secrets", "PATCH prunesets/shop/status", "DELETE configmaps/old"
	var a app
	BeforeEach(func() {
		a = newApp()
		a.apply(configMap("old", "1"), configMap("new", "2"))
	})

	relabel := func() { a.apply(configMap("old", "2")) }
	recreate := func() {
		a.MustKubectl("delete", "configmap/old")
		a.apply(configMap("old", "1"))
	}
	DescribeTable("spares an object that, since the plan, was", func(at string, change func()) {
		done := a.Once(at, func(harness.Call) int { change(); return 0 })
		a.declare("2", "cm")
		Eventually(done).Should(BeClosed())
		a.rest()
		Expect(a.configMaps()).To(ConsistOf("old", "new"))
	},
		Entry("relabelled during the backup", backingUp, relabel),
		Entry("relabelled at the last moment", deleting, relabel),
		Entry("re-created at the last moment", deleting, recreate),
		Entry("marked at the last moment", deleting, func() { a.MustKubectl("annotate", "configmap/old", "upkeep.dev/keep=true") }),
		Entry("put to use during the backup", backingUp, func() { a.apply(deployment("user", "", "old")) }),
		Entry("reprieved by suspend during the backup", backingUp, func() { a.declare("2", "cm", "suspend: true") }),
	)

	DescribeTable("saves the last edit", func(at string) {
		a.Once(at, func(harness.Call) int {
			a.MustKubectl("patch", "configmap/old", "-p", `{"data":{"key":"edited"}}`)
			return 0
		})
		a.declare("2", "cm")
		Eventually(a.configMaps).Should(ConsistOf("new"))
		Expect(a.saved()).To(ContainElement(HaveField("Data", HaveKeyWithValue("key", "edited"))))
	}, Entry(nil, backingUp), Entry(nil, deleting))

	DescribeTable("loses nothing when the answer to a write never comes", func(at string, crash bool) {
		done := a.Once(at, func(c harness.Call) int {
			if c.Forward(); crash {
				harness.Manager.Kill()
				Expect(harness.Manager.Start()).To(Succeed())
			}
			return http.StatusGatewayTimeout
		})
		a.declare("2", "cm")
		Eventually(done).Should(BeClosed())
		a.expect(BeEmpty())
		Expect(a.configMaps()).To(ConsistOf("new"))
		Expect(a.saved()).To(ContainElement(HaveField("Name", "old")))

		a.apply(configMap("old", "1"))
		a.expect(Equal(map[string]string{"ConfigMap/old": "Recreated"}))
	},
		Entry(nil, backingUp, false), Entry(nil, recording, false), Entry(nil, deleting, false),
		Entry(nil, backingUp, true), Entry(nil, recording, true), Entry(nil, deleting, true),
	)

	It("waits while a read fails, and opens no watch of its own", func() {
		var mended atomic.Bool
		proxy := a.Intercept(func(c harness.Call) int {
			if c.Is == "GET pods" && !mended.Load() {
				return http.StatusInternalServerError
			}
			return 0
		})
		a.declare("2", "cm, secret, svc")
		Expect(a.await("Reconciling", "Retrying")).To(ContainSubstring("listing pods"))
		Expect(a.configMaps()).To(HaveLen(2))

		mended.Store(true)
		a.await("Ready", "Pruned")
		watches := proxy.Watches.Load()
		a.Apply(pruneSet("second", "selector: {matchLabels: {app: shop}}, kinds: [cm, secret, svc], version: 2"))
		harness.AwaitReady(&v1alpha1.PruneSet{ObjectMeta: a.Meta("second")})
		a.MustKubectl("delete", "prunesets", "--all")
		Expect(proxy.Watches.Load()).To(Equal(watches))
		Expect(a.configMaps()).To(ConsistOf("new"))
		Expect(a.backups()).To(HaveLen(1))
	})

	It("follows a restart of the API server", func() {
		a.declare("2", "cm")
		a.rest()
		Expect(harness.Cluster.RestartAPIServer()).To(Succeed())
		Eventually(a.TryApply).WithArguments(configMap("older", "0")).Should(ContainSubstring("older"))
		Eventually(a.configMaps).Should(ConsistOf("new"))
	})

	It("that is refused holds up no other, and makes no more backups", func() {
		var tries atomic.Int64
		a.Intercept(func(c harness.Call) int {
			if strings.HasPrefix(c.Is, "DELETE") && strings.HasSuffix(c.Is, "/old") {
				tries.Add(1)
				return http.StatusBadRequest
			}
			return 0
		})
		a.apply(configMap("older", "0"))
		a.declare("2", "cm")
		Expect(a.await("Stalled", "Refused")).To(ContainSubstring("ConfigMap/old"))
		Eventually(tries.Load).Should(BeNumerically(">", 3))
		Expect(a.configMaps()).To(ConsistOf("old", "new"))
		Expect(a.backups()).To(HaveLen(1))
	})

	DescribeTable("that keeps failing keeps one backup", func(at string, fault func() int) {
		var tries atomic.Int64
		a.Intercept(func(c harness.Call) int {
			if c.Is == backingUp {
				tries.Add(1)
			}
			if c.Is == at && tries.Load() < 4 {
				return fault()
			}
			return 0
		})
		a.declare("2", "cm")
		Eventually(a.configMaps).Should(ConsistOf("new"))
		Expect(tries.Load()).To(BeNumerically(">=", 4))
		Expect(a.saved()).To(HaveLen(1))
	},
		Entry("for status", recording, func() int { return http.StatusForbidden }),
		Entry("for an edit", deleting, func() int {
			a.MustKubectl("annotate", "--overwrite", "configmap/old", "edit="+rand.Text())
			return 0
		}),
	)

	It("has an Event whose command undoes it, and nothing else", func() {
		const odd = "it's $(odd)"
		a.apply(object("rbac.authorization.k8s.io/v1", "Role", strconv.Quote(odd), "1", ""))
		a.declare("2", "cm, role")
		var undo string
		Eventually(func() string {
			for _, event := range harness.Events(a.set) {
				if strings.HasPrefix(event.Note, "Deleted Role") {
					_, undo, _ = strings.Cut(event.Note, "to undo: ")
				}
			}
			return undo
		}).ShouldNot(BeEmpty())
		Expect(a.Shell("", undo, "")).To(HavePrefix("Role/" + odd + " restored"))
		Expect(a.configMaps()).To(ConsistOf("new"))
	})

	It("does not happen while a quota refuses the backup", func() {
		a.MustKubectl("create", "quota", "none", "--hard=secrets=0")
		Eventually(a.MustKubectl).WithArguments("get", "quota/none").Should(ContainSubstring("0/0"))
		a.declare("2", "cm")
		Expect(a.await("Stalled", "BackupFailed")).To(ContainSubstring("exceeded quota"))
		Expect(a.configMaps()).To(HaveLen(2))

		a.declare("2", "cm", "backupTTL: 0s")
		Eventually(a.configMaps).Should(ConsistOf("new"))
	})

	It("of more than a Secret holds is saved in parts", func(ctx context.Context) {
		noise := make([]byte, 1000<<10)
		_, _ = rand.Read(noise)
		for i := range 5 {
			big := &corev1.ConfigMap{ObjectMeta: a.Meta(fmt.Sprint("big-", i)), BinaryData: map[string][]byte{"noise": noise}}
			big.Labels = map[string]string{"app": "shop", "version": "1"}
			Expect(harness.Client.Create(ctx, big)).To(Succeed())
		}
		a.declare("2", "cm")
		Eventually(a.configMaps).Should(ConsistOf("new"))
		intact := 0
		for _, saved := range a.saved() {
			Expect(cmp.Or(string(saved.UID), saved.ResourceVersion)).To(BeEmpty())
			if bytes.Equal(saved.BinaryData["noise"], noise) {
				intact++
			}
		}
		Expect(intact).To(Equal(5))
	})

	It("has a backup that no PruneSet selects, and that expires without one", func() {
		a.apply(object("v1", "Secret", "decoy", "", "", "labels: {upkeep.dev/backup: x}", `annotations: {upkeep.dev/expires-at: "2000-01-01T00:00:00Z"}`))
		a.Apply(pruneSet("shop", "selector: {}, kinds: [cm, secret], version: 2, unlabelled: Delete, gracePeriod: 0s, backupTTL: 1h"))
		a.await("Ready", "Pruned")
		a.expect(Not(HaveKey(HavePrefix("Secret/"))))
		Expect(a.backups()).To(HaveLen(2))

		a.MustKubectl("delete", "pruneset/shop")
		a.MustKubectl("annotate", "secrets", "--field-selector=type=upkeep.dev/backup", "--overwrite", "upkeep.dev/expires-at=2000-01-01T00:00:00Z")
		Eventually(a.backups).Should(ConsistOf(HaveField("Name", "decoy")))
	})

	It("of many objects reads them by the page, and keeps status within its limits", func(ctx context.Context) {
		for i := range 600 {
			old := &corev1.ConfigMap{ObjectMeta: a.Meta(fmt.Sprint("old-", i))}
			old.Labels = map[string]string{"app": "shop", "version": "1"}
			Expect(harness.Client.Create(ctx, old)).To(Succeed())
		}
		a.declare("2", "cm")
		a.await("Stalled", "ApprovalRequired")
		Expect(a.set.Status.Objects).To(HaveLen(100))
		Expect(a.set.Status.Counts.Stalled).To(BeEquivalentTo(601))

		requests := harness.RecordRequests()
		a.MustKubectl("annotate", "pruneset/shop", "upkeep.dev/approve="+a.set.Status.Plan.ID)
		a.await("Ready", "Pruned")
		Expect(a.configMaps()).To(ConsistOf("new"))
		Expect(a.saved()).To(HaveLen(601))
		reads := slices.DeleteFunc(requests(), func(r cluster.Request) bool { return r.Verb != "get" || r.Resource != "configmaps" })
		Expect(len(reads)).To(BeNumerically("<", 60), "objects read one by one for the backups")
	})
})
