// Package scenario plays the scenarios of config/samples with real kubectl, for the demo and the end-to-end tests.
package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"upkeep.dev/upkeep/test/internal/cluster"
)

const timeout = 3 * time.Minute

// Inspector says what a running pod sees.
type Inspector interface {
	Env(ctx context.Context, pod *corev1.Pod, name string) (string, error)
	File(ctx context.Context, pod *corev1.Pod, path string) (string, error)
	// Mounts lists the paths at which something is mounted.
	Mounts(ctx context.Context, pod *corev1.Pod) ([]string, error)
}

// Stage is where a scenario plays.
type Stage struct {
	User cluster.User
	// Namespace has to exist, and to be empty.
	Namespace string
	Inspector Inspector
	// Out gets the commands, their output and the findings.
	Out io.Writer
}

// Scenario is a problem, and the proof that a policy solves it.
type Scenario struct {
	// Dir is the directory under config/samples.
	Dir, Title string
	script     func(*play)
}

// Play runs the scenario up to its first failure, and leaves its objects in the namespace.
func (s Scenario) Play(ctx context.Context, stage Stage) error {
	p := &play{Stage: stage, ctx: ctx, dir: path.Join("config/samples", s.Dir)}
	s.script(p)
	if p.err != nil {
		status, _ := stage.User.Kubectl(ctx, "", "get", "upkeep,pods", "--namespace", stage.Namespace)
		return fmt.Errorf("%s: %w\n%s", s.Dir, p.err, status)
	}
	return nil
}

// play is one run of a scenario. After a failure its methods do nothing, so that a script reads straight through.
type play struct {
	Stage
	ctx context.Context
	dir string
	err error
}

func (p *play) say(format string, args ...any) {
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.Out, format+"\n", args...)
	}
}

func (p *play) quietly(args ...string) (output string) {
	if p.err == nil {
		output, p.err = p.User.Kubectl(p.ctx, "", append([]string{"--namespace=" + p.Namespace}, args...)...)
	}
	return strings.TrimSpace(output)
}

func (p *play) show(command, output string) {
	p.say("  $ kubectl %s\n    %s", command, strings.ReplaceAll(output, "\n", "\n    "))
}

func (p *play) kubectl(args ...string) { p.show(strings.Join(args, " "), p.quietly(args...)) }

func (p *play) apply(file string) {
	file = path.Join(p.dir, file)
	p.show("apply -f "+file, p.quietly("apply", "-f", cluster.Path(file)))
}

// await waits as a pipeline should: for a fresh evaluation of the policy, and then for the condition.
func (p *play) await(policy, condition string) {
	token, limit := rand.String(8), "--timeout="+timeout.String()
	p.quietly("annotate", "--overwrite", policy, "upkeep.dev/requested-at="+token)
	p.quietly("wait", "--for=jsonpath={.status.lastHandledRequest}="+token, policy, limit)
	p.kubectl("wait", "--for=condition="+condition, policy, limit)
}

// until repeats a command until its output has the wanted text.
func (p *play) until(want string, args ...string) {
	err := wait.PollUntilContextTimeout(p.ctx, 500*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		return strings.Contains(p.quietly(args...), want), p.err
	})
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("waiting for %q from kubectl %s: %w", want, strings.Join(args, " "), err)
	}
}

// awaitApp waits for the pods of a first apply, with which no policy has had anything to do.
func (p *play) awaitApp(pods int) {
	p.until(strings.Repeat("True", pods), "get", "pods", `-o=jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].status}{end}`)
}

// pods returns the matching pods that are not on their way out.
func (p *play) pods(selector string) []corev1.Pod {
	var list corev1.PodList
	if output := p.quietly("get", "pods", "--selector", selector, "-o=json"); p.err == nil {
		p.err = json.Unmarshal([]byte(output), &list)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (p *play) podNames(selector string) string {
	var names []string
	for _, pod := range p.pods(selector) {
		names = append(names, pod.Name)
	}
	return strings.Join(names, " ")
}

func (p *play) expect(what, got, want string) {
	if p.err == nil && got != want {
		p.err = fmt.Errorf("%s: got %q, want %q", what, got, want)
	}
	p.say("  ✓ %s: %s", what, got)
}

// expectPods looks once and does not wait: when a policy is Ready, the outcome has to be real already.
func (p *play) expectPods(selector, what, want string, look func(*corev1.Pod) (string, error)) {
	pods := p.pods(selector)
	if p.err == nil && len(pods) == 0 {
		p.err = fmt.Errorf("no pod has %s", selector)
	}
	for _, pod := range pods {
		var got string
		if p.err == nil {
			got, p.err = look(&pod)
		}
		p.expect(pod.Name+" "+what, got, want)
	}
}

func (p *play) expectFile(selector, file, want string) {
	p.expectPods(selector, "reads "+file, want, func(pod *corev1.Pod) (string, error) { return p.Inspector.File(p.ctx, pod, file) })
}

func (p *play) expectEnv(selector, name, want string) {
	p.expectPods(selector, "has $"+name, want, func(pod *corev1.Pod) (string, error) { return p.Inspector.Env(p.ctx, pod, name) })
}

// expectMounts checks which of the paths that the samples use are mounted.
func (p *play) expectMounts(selector, want string) {
	p.expectPods(selector, "mounts", want, func(pod *corev1.Pod) (string, error) {
		mounts, err := p.Inspector.Mounts(p.ctx, pod)
		found := slices.DeleteFunc([]string{"/tmp", "/opt", "/scratch"}, func(path string) bool { return !slices.Contains(mounts, path) })
		return strings.Join(found, " "), err
	})
}
