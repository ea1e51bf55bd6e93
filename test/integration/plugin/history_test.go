package plugin_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = Describe("history, undo, now, skip and freeze", func() {
	var u user
	config := func(mode string) string { return harness.ConfigMap("config", "MODE: "+mode) }
	reading := func(name string) harness.Workload {
		return harness.Workload{Name: name, Container: "envFrom: [{configMapRef: {name: config}}, {secretRef: {name: db}}]"}
	}
	govern := func(spec string) {
		u.Apply(policy("ReloadPolicy", "app", "targets: [{selector: {}}], debounce: 0s, "+spec))
		u.run("wait reloadpolicy/app").must(0)
	}
	BeforeEach(func() {
		u = newUser()
		u.Run(join(config("one"), secret("old")), reading("a"), reading("b"))
	})

	It("fails a pipeline on a rollback, and shows who wrote what", func() {
		govern("rollout: {canary: 1, maxRestarts: 1, onFailure: Rollback}")
		u.Apply(config("crashes"), "--field-manager=pipeline")
		Expect(u.run("wait reloadpolicy/app").Code).NotTo(BeZero())
		Eventually(func() string { return u.run("history cm/config --diff").must(0) }).Should(MatchRegexp(
			`(?s)3 +\S+ +upkeep +MODE +Healthy, rollback of 2, current.*2 +\S+ +pipeline +MODE +Failed\s+- MODE: one\s+\+ MODE: crashes`))
		Eventually(func() []string { return strings.Split(strings.TrimSpace(u.run("history deploy/a").must(0)), "\n") }).Should(
			HaveExactElements(HavePrefix("RESTARTED"), ContainSubstring("ConfigMap/config"), ContainSubstring("pipeline")))
		Expect(u.pipe(config("crashes"), "plan -f -").Out).To(ContainSubstring("KnownBad"))
		Expect(u.run("history deploy/b").must(0)).To(ContainSubstring("No restart"))
		u.run("now reloadpolicy/app").must(0)
		Eventually(func() int { return u.run("wait reloadpolicy/app").Code }).Should(BeZero())

		By("leaving the very next edit to the canary")
		u.run("now reloadpolicy/app").must(0)
		u.Apply(config("broken"))
		Eventually(func() string { return u.run("status").Out }).Should(ContainSubstring("WaitingForCanary"))
	})

	It("undoes with the user's own rights, and shows no value of a Secret", func() {
		Expect(u.run("undo cm/config").Err).To(ContainSubstring("no history"))
		govern("history: {secrets: true}")
		Expect(u.run("undo cm/config").Code).NotTo(BeZero())
		u.Apply(secret(password))
		u.run("wait reloadpolicy/app").must(0)
		shown := u.run("history secret/db -o json")
		Expect(shown.must(0)).To(ContainSubstring(`"password"`))
		diffed := u.run("history secret/db --diff")
		Expect(diffed.Code).NotTo(BeZero())
		Expect(shown.Out + diffed.Out + diffed.Err).NotTo(ContainSubstring(password))

		reader := user{u.Restricted(harness.Rule("", "secrets", "get", "list"), harness.Rule("upkeep.dev", "reloadpolicies", "list"))}
		Expect(reader.run("undo secret/db").Err).To(MatchRegexp(`(?i)forbidden`))
		Expect(u.run("undo secret/db --to 9").Err).To(ContainSubstring("9"))
		Expect(u.run("undo deploy/a").Err).To(ContainSubstring("kubectl rollout undo"))
		Expect(u.run("undo secret/db").must(0)).To(ContainSubstring("revision 1"))
		u.run("wait reloadpolicy/app").must(0)
		Expect(u.Env("app=a", "password")).To(ConsistOf("old"))
	})

	It("says what a freeze holds, and waits through it for delivery", func() {
		govern("history: {}")
		for until, cause := range map[string]string{"friday": "want a duration", "2001-01-01T00:00:00Z": "in the past"} {
			Expect(u.run("freeze --until " + until).Err).To(ContainSubstring(cause))
		}
		Expect(u.run("freeze --until 1h --reason sales").must(0)).To(ContainSubstring("is frozen until"))
		Expect(u.pipe(config("two"), "plan -f -").Out).To(ContainSubstring("Frozen"))
		u.Apply(config("two"))
		u.run("wait reloadpolicy/app").must(0)
		delivered := u.start("", "wait", "reloadpolicy/app", "--delivered")
		Expect(u.run("now deploy/a").must(0)).To(And(ContainSubstring("Deployment/a"), Not(ContainSubstring("Deployment/b"))))
		Eventually(u.Env).WithArguments("app=a", "MODE").Should(ConsistOf("two"))
		Expect(delivered).NotTo(gexec.Exit())
		Expect(u.run("unfreeze").must(0)).To(ContainSubstring("Deployment/b"))
		Eventually(delivered).Should(gexec.Exit(0))
		Expect(u.Env("app=b", "MODE")).To(ConsistOf("two"))

		u.run("freeze --until 1h").must(0)
		u.Apply(config("three"))
		u.run("wait reloadpolicy/app").must(0)
		Expect(u.run("skip deploy/b").must(0)).To(MatchRegexp(`Deployment/b +is skipped`))
		u.run("unfreeze").must(0)
		r := u.run("wait reloadpolicy/app --delivered")
		Expect(r.Code).NotTo(BeZero())
		Expect(r.Out + r.Err).To(ContainSubstring("Skipped"))
		Eventually(func() string { return u.run("history cm/config").Out }).Should(ContainSubstring("Healthy, current"))
	})

	It("plans a change that a window holds, under a policy that keeps history", func() {
		govern("history: {}, windows: [{schedule: '0 3 29 2 *', duration: 1m}]")
		Expect(u.pipe(config("two"), "plan -f -").Out).To(ContainSubstring("WaitingForWindow"))
	})
})
