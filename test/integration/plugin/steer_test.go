package plugin_test

import (
	"fmt"
	"time"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"upkeep.dev/upkeep/test/internal/harness"
)

// answer runs a command with a terminal as its standard input, and types a line once it asks.
func (u user) answer(line string, args ...string) result {
	GinkgoHelper()
	keyboard, terminal, err := pty.Open()
	Expect(err).NotTo(HaveOccurred())
	defer keyboard.Close()
	defer terminal.Close()
	command := u.command(append(args, "-n", u.Name)...)
	command.Stdin = terminal
	session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill() })
	Eventually(session.Err).Should(gbytes.Say(`\[y/N\]`))
	Expect(fmt.Fprintln(keyboard, line)).Error().NotTo(HaveOccurred())
	session.Wait("1m")
	return result{session.ExitCode(), string(session.Out.Contents()), string(session.Err.Contents())}
}

var _ = Describe("now and accept", func() {
	var u user
	config := func(mode string) string { return harness.ConfigMap("config", "MODE: "+mode) }
	reading := func(name string) harness.Workload {
		return harness.Workload{Name: name, Container: "envFrom: [{configMapRef: {name: config}}]"}
	}
	govern := func(rollout string) {
		u.Apply(policy("ReloadPolicy", "app", "targets: [{selector: {}}], debounce: 0s, rollout: {canary: 1, maxRestarts: 1, "+rollout+"}"))
		u.run("wait reloadpolicy/app").must(0)
	}
	annotation := func(object, name string) string { return u.get(object, `.metadata.annotations.upkeep\.dev/`+name) }
	reason := func() string { return u.get("reloadpolicy/app", `.status.conditions[?(@.status=="True")].reason`) }
	rollBack := func() {
		govern("onFailure: Rollback")
		u.Apply(config("crashes"))
		Eventually(reason).Should(Equal("RolledBack"))
		Eventually(u.Env).WithArguments("app=a", "MODE").Should(ConsistOf("one"))
	}
	BeforeEach(func() {
		u = newUser()
		u.Run(config("one"), reading("a"), reading("b"))
	})

	It("accepts a rollback, and starts nothing that a freeze holds", func() {
		u.Run(harness.ConfigMap("other", "MODE: one"), harness.Workload{Name: "c", Container: "envFrom: [{configMapRef: {name: other}}]"})
		rollBack()
		u.run("freeze --until 1h").must(0)
		u.Apply(harness.ConfigMap("other", "MODE: two"))

		Expect(u.run("accept reloadpolicy/app").must(0)).To(And(
			MatchRegexp(`Deployment/b +keeps the earlier value`), Not(ContainSubstring("Deployment/c"))))
		Expect(time.Parse(time.RFC3339, annotation("reloadpolicy/app", "accept"))).To(BeTemporally("~", time.Now(), time.Minute))
		Expect(annotation("reloadpolicy/app", "now")).To(BeEmpty())
		Expect(u.run("wait reloadpolicy/app").must(0)).To(MatchRegexp(`Deployment/c +Frozen`))
		Consistently(u.Env).WithArguments("app=c", "MODE").Should(ConsistOf("one"))

		Expect(u.run("accept deployment/c").must(0)).To(ContainSubstring("No policy reports a rollback"))
		Expect(annotation("deployment/c", "accept")).NotTo(BeEmpty())
		Expect(u.run("accept volumepatch/any").Err).To(ContainSubstring("cannot be set on a VolumePatch"))
		Expect(u.run("accept configmap/config").Err).To(ContainSubstring("cannot be set on a ConfigMap"))
	})

	It("accepts for one workload, and not a later rollback", func() {
		rollBack()
		u.run("accept deployment/b").must(0)
		Expect(u.run("wait reloadpolicy/app").must(1)).To(And(MatchRegexp(`Deployment/a +RolledBack`), Not(ContainSubstring("  Deployment/b"))))
		u.run("accept reloadpolicy/app").must(0)
		u.run("wait reloadpolicy/app --delivered").must(0)

		u.Apply(config("two"))
		Eventually(func() string { return u.run("history cm/config").Out }).Should(MatchRegexp(`(?m)^\s*4 .*Healthy, current`))
		u.Apply(harness.ConfigMap("config", "MODE: two, CACHE: crashes"))
		Eventually(reason).Should(Equal("RolledBack"))
	})

	It("has nothing to accept when the bad value is back, and delivers that only on consent", func() {
		rollBack()
		u.Apply(config("crashes"))
		refused := u.run("now reloadpolicy/app")
		Expect(refused.must(1)).To(MatchRegexp(`Deployment/b +would go ahead +KnownBad`))
		Expect(refused.Err).To(And(ContainSubstring("a value that has failed"), ContainSubstring("--yes")))
		u.pipe("y\n", "now deployment/b").must(1)
		u.answer("n", "now", "deployment/b").must(1)

		nothing := u.run("accept reloadpolicy/app")
		nothing.must(1)
		Expect(nothing.Err).To(And(ContainSubstring("no rollback to accept"), ContainSubstring("kubectl upkeep undo")))
		Expect(annotation("reloadpolicy/app", "accept") + annotation("reloadpolicy/app", "now") + annotation("deployment/b", "now")).To(BeEmpty())

		u.answer("y", "now", "deployment/b").must(0)
		Eventually(u.Env).WithArguments("app=b", "MODE").Should(ContainElement("crashes"))
	})

	It("needs --yes to pass a halt, and none for a workload that the failure does not concern", func() {
		u.Run(harness.ConfigMap("other", "MODE: one"), harness.Workload{Name: "c", Container: "envFrom: [{configMapRef: {name: other}}]"})
		govern("onFailure: Halt")
		u.Apply(config("crashes"))
		Eventually(func() string { return u.run("status").Out }).Should(MatchRegexp(`Deployment/b +Halted`))
		u.run("now deployment/c").must(0)
		refused := u.run("now deployment/b -o json")
		Expect(refused.must(1)).To(BeEmpty())
		Expect(refused.Err).To(ContainSubstring("reports Halted, and a change has failed on Deployment/a"))

		By("skipping it, which leaves the failed value to a later now")
		u.run("skip deployment/b").must(0)
		Expect(u.run("now deployment/b").Err).To(ContainSubstring("reports Skipped, and a change has failed"))
		u.run("now deployment/b --yes").must(0)
		Eventually(u.Env).WithArguments("app=b", "MODE").Should(ContainElement("crashes"))
	})

	It("asks a user who cannot read the policies", func() {
		govern("")
		deployer := user{u.Restricted(harness.Rule("apps", "deployments", "get", "patch"))}
		refused := deployer.run("now deployment/a")
		refused.must(1)
		Expect(refused.Err).To(ContainSubstring("some policies cannot be read"))
		Expect(deployer.run("now deployment/a --yes").must(0)).NotTo(ContainSubstring("No policy reports"))
	})
})
