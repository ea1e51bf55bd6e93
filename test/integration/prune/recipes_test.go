package prune_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

// recipes writes the manual's files into a folder, without the grace period and with the given replacements.
func recipes(oldNew ...string) string {
	GinkgoHelper()
	page, err := os.ReadFile(cluster.Path("docs/prune-recipes.md"))
	Expect(err).NotTo(HaveOccurred())
	dir, edit := GinkgoT().TempDir(), strings.NewReplacer(append(oldNew, "gracePeriod: 30s", "gracePeriod: 0s")...)
	for _, block := range regexp.MustCompile("(?s)```yaml\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		path := filepath.Join(dir, block[1])
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(edit.Replace(block[2])), 0o600)).To(Succeed())
	}
	return dir
}

var _ = Describe("The manual's recipe", func() {
	var a app
	BeforeEach(func() { a = newApp() })

	greetings := func() []string {
		return strings.Fields(a.MustKubectl("get", "configmaps", "-l=version", "-o=jsonpath={.items[*].data.GREETING}"))
	}
	serves := func(greeting string) {
		GinkgoHelper()
		Eventually(a.Env).WithArguments("app=web", "GREETING").Should(ConsistOf(greeting))
		a.AwaitPods("app=web", 1)
	}

	It("for kustomize leaves, after ten releases, what the rollback history needs", func() {
		var history []string
		for release := 1; release <= 10; release++ {
			greeting := fmt.Sprint("hello-", release)
			a.MustKubectl("apply", "-k", recipes(`version: "1"`, fmt.Sprintf(`version: "%d"`, release), "hello", greeting))
			serves(greeting)
			history = append(history, greeting)
			Eventually(greetings).Should(ConsistOf(history[max(0, len(history)-3):]))
			if release > 1 {
				for _, back := range []string{history[release-2], greeting} {
					a.MustKubectl("rollout", "undo", "deployment/web")
					serves(back)
				}
			}
		}
		a.expect(And(HaveLen(2), HaveEach("InUse")))
		Expect(a.set.Status.Objects).To(HaveEach(HaveField("Message", ContainSubstring("rollback history of Deployment/web"))))

		for typo, reason := range map[string]string{"100": "CurrentVersionMissing", "9": "VersionMismatch"} {
			a.MustKubectl("patch", "pruneset/shop", "--type=merge", "-p", fmt.Sprintf(`{"spec":{"version":%q}}`, typo))
			Expect(a.await("Reconciling", reason)).To(ContainSubstring(`"10"`))
		}
		Expect(greetings()).To(HaveLen(3))
		serves("hello-10")
	})

	It("for Helm prunes kept ConfigMaps, and follows a rollback", func() {
		chart := filepath.Join(recipes(), "chart")
		for _, greeting := range []string{"one", "two", "three"} {
			Expect(a.Helm("upgrade", "--install", "shop", chart, "--set=greeting="+greeting)).Error().NotTo(HaveOccurred())
			serves(greeting)
			harness.AwaitReady(a.set)
		}
		Eventually(greetings).Should(ConsistOf("two", "three"))

		Expect(a.Helm("rollback", "shop", "1")).Error().NotTo(HaveOccurred())
		serves("one")
		Eventually(greetings).Should(ConsistOf("one", "three"))

		Expect(a.Helm("rollback", "shop", "3")).Error().NotTo(HaveOccurred())
		serves("three")
		a.expect(And(HaveLen(1), HaveEach("InUse")))
	})
})
