package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"upkeep.dev/upkeep/controllers/internal/model/gate"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

const hooked = "strategy: InPlace, debounce: 0s, reload: {http: {port: 80}}"

// reloading is a policy that reloads in place, over Deployments of three pods that mount the ConfigMap "config".
type reloading struct {
	*manager
	policy *policy
	// restarts counts the writes to a pod template.
	restarts int
}

func newReloading(g *WithT, spec string, container func(*corev1.Container), names ...string) *reloading {
	r := &reloading{manager: newManager(g)}
	r.set("config", "a", "one")
	r.set("env", "MODE", "one")
	for _, name := range names {
		r.addMounting(name, "config", container)
	}
	r.wait(time.Minute)
	r.policy = r.declare("it", spec)
	r.pass(3 * time.Second)
	r.onEdit = func(_ *deployment, edit *workload.Edit) {
		if edit.Stamp != "" {
			r.restarts++
		}
	}
	return r
}

func plain(*corev1.Container) {}

func probed(c *corev1.Container) {
	c.ReadinessProbe = &corev1.Probe{PeriodSeconds: 2, FailureThreshold: 3}
}

func withEnv(c *corev1.Container) {
	c.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "env"}}}}
}

// pass lets everything run, a second at a time.
func (r *reloading) pass(d time.Duration) {
	for range d / time.Second {
		r.settle()
		r.keepHistory("it")
		r.rollAll()
		r.clock.SetTime(r.clock.Now().Add(time.Second))
		r.refreshFiles()
	}
	r.settle()
}

// values returns what the application in each pod of a Deployment has loaded.
func (r *reloading) values(name string) (values []string) {
	for _, p := range r.app(name).pods {
		values = append(values, p.sees["a"])
	}
	return values
}

// called returns the pods whose hook was called while they had a value in their files.
func (r *reloading) called(value string) (pods []string) {
	for _, c := range r.calls {
		if c.value == value {
			pods = append(pods, c.pod)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(pods)))
}

// change sets the value, and returns the function that gives the time of each call since, in seconds.
func (r *reloading) change(value string) func() []int {
	start, earlier := r.clock.Now(), len(r.calls)
	r.set("config", "a", value)
	return func() (seconds []int) {
		for _, c := range r.calls[earlier:] {
			seconds = append(seconds, int(c.at.Sub(start)/time.Second))
		}
		return seconds
	}
}

func TestTheFirstPodGoesAloneAndEachIsCalledAgainAfterTwoMinutes(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, plain, "web")
	calls := r.change("two")
	r.pass(9 * time.Second)
	r.Expect(r.values("web")).To(ConsistOf("two", "one", "one"))
	r.Expect(r.policy.reasons()).To(HaveEach("Reloading"))
	r.pass(3 * time.Second)
	r.Expect(r.values("web")).To(HaveEach("two"))
	for range 15 {
		r.Expect(r.policy.reasons()).To(HaveEach("UpToDate"))
		r.pass(10 * time.Second)
	}
	r.Expect(calls()).To(Equal([]int{5, 10, 10, 125, 130, 130}))
	requests := r.requests
	r.wait(time.Hour)
	r.Expect(r.requests).To(Equal(requests))
	r.Expect(r.restarts).To(BeZero())
}

func TestTheOthersWaitForTheFirstPodsProbe(t *testing.T) {
	slow := func(c *corev1.Container) { c.ReadinessProbe = &corev1.Probe{} }
	for _, c := range []struct {
		spec      string
		container func(*corev1.Container)
		others    int
	}{{"", probed, 12}, {"", slow, 36}, {", rollout: {bake: 1m}", slow, 36}} {
		r := newReloading(NewWithT(t), hooked+c.spec, c.container, "web")
		calls := r.change("two")
		r.pass(time.Minute)
		r.Expect(calls()).To(Equal([]int{5, c.others, c.others}))
	}
}

func TestTheSecondCallCoversASlowKubelet(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, plain, "web")
	r.refreshLag = 90 * time.Second
	r.change("two")
	r.pass(time.Minute)
	r.Expect(r.values("web")).To(HaveEach("one"))
	r.restart()
	r.pass(2 * time.Minute)
	r.Expect(r.values("web")).To(HaveEach("two"))
}

func TestABadValueStopsAtOnePodAndAFixGoesOn(t *testing.T) {
	for value, failure := range map[string]string{refused: "POST / on port 80 failed in pod a-", broken: "stopped being ready"} {
		// With a slow kubelet, it is the second call that loads the value.
		for _, lag := range []time.Duration{0, time.Minute} {
			r := newReloading(NewWithT(t), hooked+", rollout: {maxConcurrent: 1}", probed, "a", "b")
			r.refreshLag = lag
			r.change(value)
			r.pass(4 * time.Minute)
			r.restart()
			r.wait(time.Hour)
			r.pass(10 * time.Second)
			r.Expect(r.policy.status.Targets).To(ContainElement(HaveField("Message", ContainSubstring(failure))))
			r.Expect(slices.DeleteFunc(r.called(value), func(pod string) bool { return pod[0] != 'a' })).To(HaveLen(1))
			if lag == 0 {
				r.Expect(r.policy.reasons()).To(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
				r.Expect(r.called(value)).To(HaveLen(1))
			}

			r.refreshLag = 0
			r.change("fixed")
			r.pass(2 * time.Minute)
			r.Expect(slices.Concat(r.values("a"), r.values("b"))).To(HaveEach("fixed"))
			r.Expect(r.policy.reasons()).To(HaveEach("UpToDate"))
			r.Expect(r.restarts).To(BeZero())
		}
	}
}

func TestASecondBadValueTakesNoSecondPodDown(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, probed, "web")
	for _, value := range []string{broken + "1", broken + "2", broken + "3"} {
		r.change(value)
		r.pass(time.Minute)
		r.Expect(r.values("web")).To(ConsistOf(value, "one", "one"))
	}
}

func TestAFailedReloadIsRolledBack(t *testing.T) {
	r := newReloading(NewWithT(t), hooked+", rollout: {canary: 1, onFailure: Rollback}", probed, "a", "b")
	r.change(broken)
	r.pass(time.Minute)
	r.Expect(r.data["config"]["a"]).To(Equal("one"))
	r.Expect(r.policy.reasons()).To(HaveEach("RolledBack"))
	r.Expect(r.app("a").pods).To(HaveEach(WithTransform(func(p pod) bool { return p.ready }, BeTrue())))
	r.Expect(r.calls).NotTo(ContainElement(WithTransform(func(c call) string { return c.pod }, HavePrefix("b-"))))
	r.Expect(r.restarts).To(BeZero())
}

func TestAFixIsNotBlamedForWhatAProbeFindsOfTheValueBefore(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, probed, "web")
	r.change(broken)
	r.wait(5 * time.Second)
	r.change("fixed")
	r.settle() // The first pod is annotated for the fix while it is still ready.
	for range 20 {
		r.pass(time.Second)
		r.Expect(r.policy.status.Failures).To(BeEmpty())
	}
	r.Expect(r.called(broken)).To(HaveLen(1))
	r.Expect(r.values("web")).To(HaveEach("fixed"))
}

func TestAHookThatCannotBeReachedHaltsButRollsNothingBack(t *testing.T) {
	r := newReloading(NewWithT(t), hooked+", rollout: {onFailure: Rollback}", plain, "web")
	r.app("web").pods[0].unreachable = true
	r.change("two")
	r.pass(20 * time.Second)
	r.Expect(r.policy.reasons()).To(HaveEach("RolloutFailed"))
	r.Expect(r.policy.ready().Message).To(HaveSuffix("since the hook could not be reached, so the config may not be to blame"))
	r.app("web").pods[0].unreachable = false
	r.pass(time.Minute)
	r.Expect(r.values("web")).To(HaveEach("two"))
	r.Expect(r.policy.reasons()).To(HaveEach("UpToDate"))
}

func TestAPodThatWasDownNeitherLeadsNorFailsNorIsMissed(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, plain, "web")
	web := r.app("web")
	web.room, web.pods[2].unreachable = 2, true
	r.pass(time.Second)
	r.change("two")
	r.pass(10 * time.Minute)
	r.Expect(r.values("web")).To(Equal([]string{"two", "two", "one"}))
	r.Expect(r.policy.reasons()).To(HaveEach("Unavailable"))

	web.room, web.pods[2].unreachable = 0, false
	r.pass(10 * time.Second)
	r.Expect(r.values("web")).To(HaveEach("two"))
}

func TestAPodThatIsNewerThanTheChangeIsNotCalled(t *testing.T) {
	r := newReloading(NewWithT(t), strings.Replace(hooked, "0s", "5s", 1), plain, "web")
	r.change("two")
	r.pass(2 * time.Second)
	r.scale(r.app("web"), 4)
	r.pass(6 * time.Second)
	r.scale(r.app("web"), 5)
	r.pass(3 * time.Minute)
	pods := r.app("web").pods
	r.Expect(r.called("two")).To(ConsistOf(pods[0].name, pods[1].name, pods[2].name))
}

func TestTheSecondCallLoadsNoValueThatIsHeld(t *testing.T) {
	r := newReloading(NewWithT(t), hooked+", rollout: {canary: 1}", plain, "a", "b")
	r.change("two")
	r.pass(30 * time.Second)
	r.change(refused)
	r.pass(4 * time.Minute)
	r.Expect(r.policy.reasons()).To(Equal(reasons{"a": "RolloutFailed", "b": "Halted"}))
	r.Expect(r.called(refused)).To(HaveLen(1))
}

func TestAHeldReloadCallsNobodyAndDoesNotTimeOut(t *testing.T) {
	for reason, hold := range map[string]func(*reloading, bool){
		"Frozen": func(r *reloading, on bool) {
			if r.freeze = nil; on {
				r.freeze = &gate.Freeze{Until: r.clock.Now().Add(24 * time.Hour)}
			}
		},
		"Forbidden": func(r *reloading, on bool) {
			if r.forbidden = (outcome.Outcome{}); on {
				r.forbidden = outcome.Stalled.Because("Forbidden", "no right")
			}
		},
		"Paused": func(r *reloading, on bool) { r.app("web").object.Spec.Paused = on },
	} {
		// Before the reload has begun, and after its first call.
		for _, after := range []time.Duration{0, 6 * time.Second} {
			r := newReloading(NewWithT(t), hooked, plain, "web")
			if r.change("two"); after > 0 {
				r.pass(after)
			}
			hold(r, true)
			r.store(r.app("web"))
			calls := len(r.calls)
			r.wait(time.Hour)
			r.pass(10 * time.Second)
			r.Expect(r.policy.reasons()).To(HaveEach(reason))
			r.Expect(r.calls).To(HaveLen(calls))

			hold(r, false)
			r.store(r.app("web"))
			r.pass(20 * time.Second)
			r.Expect(r.values("web")).To(HaveEach("two"), reason)
			r.Expect(r.policy.reasons()).To(HaveEach("UpToDate"))
		}
	}
}

func TestWithoutAHookTheFilesAreOnlyRefreshed(t *testing.T) {
	r := newReloading(NewWithT(t), "strategy: InPlace, debounce: 0s", plain, "web")
	r.change("two")
	r.pass(12 * time.Second)
	r.Expect(r.app("web").pods).To(HaveEach(WithTransform(func(p pod) string { return p.files["a"] }, Equal("two"))))
	r.Expect(r.policy.reasons()).To(HaveEach("UpToDate"))

	r.declare("it", hooked)
	r.pass(3 * time.Minute)
	r.Expect(r.calls).To(BeEmpty())
}

func TestAReloadWaitsForARestartThatIsUnderWay(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, withEnv, "web")
	r.set("env", "MODE", "two")
	r.settle()
	r.rollAll()
	r.change("two")
	r.wait(time.Second)
	r.Expect(r.policy.status.Targets).To(ConsistOf(HaveField("Message", HaveSuffix("will then reload for the change of ConfigMap/config"))))
	r.pass(20 * time.Second)
	r.Expect(r.values("web")).To(Equal([]string{"two", "two", "two"}))
	r.Expect(r.restarts).To(Equal(1))
}

func TestAPolicyThatGivesUpInPlaceRestartsForWhatIsLeft(t *testing.T) {
	r := newReloading(NewWithT(t), hooked, plain, "web")
	r.change("two")
	r.pass(6 * time.Second)
	r.declare("it", "debounce: 0s")
	r.pass(10 * time.Second)
	r.Expect(r.values("web")).To(Equal([]string{"two", "two", "two"}))
	r.Expect(r.restarts).To(Equal(1))
}

func TestInPlaceSimulation(t *testing.T) {
	failures := 0
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.IntRange(1, 2).Draw(t, "slots")
		r := newReloading(NewWithT(t), fmt.Sprintf("%s, rollout: {maxConcurrent: %d}", hooked, slots), probed, "a", "b")
		app, edit := rapid.SampledFrom(r.apps), func(prefix string) { r.set("config", "a", prefix+r.nextVersion()) }
		t.Repeat(map[string]func(*rapid.T){
			"edit":      func(*rapid.T) { edit("good") },
			"break":     func(t *rapid.T) { edit(rapid.SampledFrom([]string{refused, broken}).Draw(t, "how")) },
			"deliver":   func(*rapid.T) { r.deliver() },
			"reconcile": func(*rapid.T) { r.reconcile() },
			"act":       func(*rapid.T) { r.act(1) },
			"crash":     func(*rapid.T) { r.restart() },
			"pass": func(t *rapid.T) {
				r.pass(rapid.SampledFrom([]time.Duration{time.Second, 4 * time.Second, 12 * time.Second}).Draw(t, "wait"))
			},
			"wait":  func(*rapid.T) { r.pass(time.Second); r.wait(2 * time.Minute) },
			"scale": func(t *rapid.T) { r.scale(app.Draw(t, "app"), rapid.Int32Range(1, 4).Draw(t, "replicas")) },
			"lose a pod": func(t *rapid.T) {
				d := app.Draw(t, "app")
				d.pods = d.pods[1:]
				r.roll(d)
			},
			"fail a write": func(*rapid.T) { r.annotateErr = apierrors.NewTimeoutError("injected", 0) },
			"": func(*rapid.T) {
				r.clock.SetTime(r.clock.Now().Add(time.Millisecond))
				r.Expect(r.restarts).To(BeZero())
			},
		})
		if r.pass(15 * time.Second); len(r.policy.status.Failures) > 0 {
			failures++
		}
		r.annotateErr = nil
		edit("last")
		for steps := 0; steps < 2 || r.policy.ready().Reason != "Done"; steps++ {
			r.Expect(steps).To(BeNumerically("<", 40), "it never comes to rest: %v", r.policy.status.Targets)
			if r.policy.ready().Reason == "Flapping" {
				r.wait(time.Minute)
			}
			r.pass(5 * time.Second)
		}
		r.Expect(slices.Concat(r.values("a"), r.values("b"))).To(HaveEach(r.data["config"]["a"]))
		r.Expect(r.restarts).To(BeZero())
	})
	NewWithT(t).Expect(failures).To(BeNumerically(">", 10), "too few failures for the simulation to mean much")
}
