package prune_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/harness"
)

// The planner's property test tries far more orders. This one checks the same invariants, and the
// one about backups, on each delete that the real manager sends while its requests fail and it is killed.
var _ = DescribeTable("Seeded releases, rollbacks and crashes", func(seed uint64, versions ...string) {
	a := newApp()
	var (
		// world is locked while the pipeline writes, and while a delete is judged and carried out.
		world           sync.Mutex
		steps, faults   = rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
		declared, inUse string
		ahead           string
		calm            bool
		deleted         []string
	)
	a.Intercept(func(c harness.Call) int {
		world.Lock()
		defer world.Unlock()
		name, deletes := strings.CutPrefix(c.Is, "DELETE configmaps/")
		if !deletes {
			if !calm && faults.IntN(60) == 0 {
				return http.StatusInternalServerError
			}
			return 0
		}
		object := &corev1.ConfigMap{ObjectMeta: a.Meta(name)}
		existed := harness.Refresh(object) == nil
		if c.Forward(); existed && !slices.Contains(a.configMaps(), name) {
			Expect(object.Labels["version"]).NotTo(BeElementOf(declared, ahead), name)
			Expect(name).NotTo(BeElementOf("protected", "shared", inUse))
			Expect(a.saved()).To(ContainElement(And(HaveField("Name", name), HaveField("Labels", object.Labels))))
			deleted = append(deleted, name)
		}
		return http.StatusGatewayTimeout
	})
	locked := func(write func()) {
		world.Lock()
		defer world.Unlock()
		write()
	}
	release := func(version string) {
		locked(func() {
			ahead = version
			a.apply(configMap("shared", version), configMap("only-"+version, version))
		})
		if steps.IntN(2) == 0 {
			harness.Reevaluate(a.set)
		}
		locked(func() {
			declared = version
			a.declare(version, "cm")
		})
	}

	inUse = "used"
	a.apply(configMap("protected", versions[0], "annotations: {helm.sh/resource-policy: keep}"), configMap(inUse, versions[0]), deployment("user", "", inUse))
	a.declare(versions[0], "cm")
	for i, version := range versions {
		release(version)
		switch steps.IntN(3) {
		case 0:
			harness.Manager.Kill()
			Expect(harness.Manager.Start()).To(Succeed())
		case 1:
			// A rollback revives old names, which a delete already on its way may still take.
			harness.AwaitReady(a.set)
			release(versions[steps.IntN(i+1)])
			harness.AwaitReady(a.set)
		}
	}
	release("final-" + versions[0])
	locked(func() { calm = true })
	a.expect(HaveEach(BeElementOf("Protected", "InUse")))
	Expect(a.configMaps()).To(ConsistOf("protected", "used", "shared", "only-final-"+versions[0]))
	locked(func() { Expect(len(deleted)).To(BeNumerically(">=", len(versions)), fmt.Sprint(deleted)) })
},
	Entry("of integers", uint64(1), "7", "8", "9", "10", "11", "12"),
	Entry("of semantic versions", uint64(2), "1.8.0", "1.9.0", "1.9.1", "1.10.0", "2.0.0-rc.1", "2.0.0"),
	Entry("of commit hashes", uint64(3), "f00d", "0dd1", "beef", "cafe", "abba", "dead"),
)
