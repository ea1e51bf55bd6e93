package prune

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// TestMain fixes the seed. To explore, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

// manifests are the truth about one release: for each role in the app, the object that has it.
type manifests struct {
	version string
	objects map[string]string
}

func (m manifests) holds(name string) bool {
	return slices.Contains(slices.Collect(maps.Values(m.objects)), name)
}

// firstNames are the roles, with the objects that have them at first. Deployment web reads the ConfigMap, and can roll
// back to the one before.
var firstNames = map[string]string{
	"web": "Deployment/web", "worker": "Deployment/worker", "api": "Service/api", "config": "ConfigMap/config",
	"report": "CronJob/report", "firewall": "NetworkPolicy/firewall", "entrance": "Ingress/entrance", "reader": "Role/reader", "writer": "Role/writer",
}

// bodies are those of the roles that need nothing else. The worker runs the same image as web.
var bodies = map[string]string{
	"api": selectsWeb, "report": cronJob("app"), "firewall": "spec: {podSelector: {}}", "entrance": "spec: {rules: [{host: shop}]}",
	"config": "data: {}", "reader": "rules: []", "writer": "rules: []",
}

// pipeline releases an app one write at a time, any of which may be refused.
type pipeline struct {
	*namespace
	name func(number int) string
	// declaresLast is the way of kubectl upkeep apply. Otherwise the PruneSet is applied among the objects, with its defaults.
	declaresLast bool

	releases []manifests
	declared manifests
	// landing has the objects that a new release has applied, until any release is declared.
	landing map[string]bool
	steps   []func(refused bool) // what remains of the release under way
	history []string             // the ConfigMaps that web uses, or can roll back to

	roles     map[string]string
	protected map[string]bool
	// keptAtRestore has what the PruneSet was not about to delete when it was last restored, until anything is applied.
	keptAtRestore map[string]bool
}

func (p *pipeline) apply(role string, m manifests) {
	name, body := m.objects[role], []string{}
	if p.roles[name] = role; p.protected[name] {
		body = append(body, `metadata: {annotations: {helm.sh/resource-policy: keep}}`)
	}
	switch _, short, _ := strings.Cut(name, "/"); role {
	case "web":
		config := strings.TrimPrefix(m.objects["config"], "ConfigMap/")
		p.serve(short, role, m.version, append(body, strings.Replace(templateUsing(config), "name: main", "name: main, image: app", 1))...)
		p.history = append(slices.DeleteFunc(p.history, func(c string) bool { return c == config }), config)
		p.history = p.history[max(0, len(p.history)-2):]
		for i, config := range p.history {
			p.put(fmt.Sprint("ReplicaSet/web-", i), "", templateUsing(config))
		}
	case "worker":
		p.serve(short, role, m.version, append(body, "spec: {"+running("app", role)+"}")...)
	default:
		p.put(name, m.version, append(body, bodies[role])...)
	}
}

// start replaces whatever release is under way, whose remaining steps are never taken.
func (p *pipeline) start(t *rapid.T, m manifests, isNew bool) {
	failed := false
	p.steps, p.landing = nil, map[string]bool{}
	for _, role := range slices.Sorted(maps.Keys(m.objects)) {
		p.steps = append(p.steps, func(refused bool) {
			if failed = failed || refused; !refused {
				p.apply(role, m)
				p.landing[m.objects[role]] = isNew && p.declared.version != m.version
			}
		})
	}
	declare := func(bool) {
		if m.version != p.declared.version && (!failed || !p.declaresLast) {
			p.declare(m.version)
			p.declared = m
			clear(p.landing)
		}
	}
	if p.declaresLast {
		p.steps = append(rapid.Permutation(p.steps).Draw(t, "order"), declare)
	} else {
		p.steps = rapid.Permutation(append(p.steps, declare)).Draw(t, "order")
	}
}

// release renames some objects. Where the version is declared last, it may also drop the worker, or bring it back.
func (p *pipeline) release(t *rapid.T) {
	number := len(p.releases) + 1
	m := manifests{version: p.name(number), objects: map[string]string{}}
	for _, role := range slices.Sorted(maps.Keys(firstNames)) {
		m.objects[role] = fmt.Sprint(firstNames[role], "-", number)
		if number > 1 && p.releases[number-2].objects[role] != "" && rapid.IntRange(0, 2).Draw(t, role) < 2 {
			m.objects[role] = p.releases[number-2].objects[role]
		}
	}
	if p.declaresLast && rapid.IntRange(0, 3).Draw(t, "drop") == 3 {
		delete(m.objects, "worker")
	}
	p.releases = append(p.releases, m)
	p.start(t, m, true)
}

func (p *pipeline) step(refused bool) {
	if len(p.steps) > 0 {
		p.steps[0](refused)
		p.steps, p.keptAtRestore = p.steps[1:], nil
	}
}

func (p *pipeline) finish(*rapid.T) {
	for len(p.steps) > 0 {
		p.step(false)
	}
}

// reconcile crashes after the given number of writes, of which status is the first.
func (p *pipeline) reconcile(t *rapid.T, writes int) {
	plan := p.decide()
	if writes == 0 {
		return
	}
	due := plan.Due()
	p.store(plan, due)
	for i, o := range due {
		if why := p.mustStay(o.Ref.String()); why != "" {
			t.Fatalf("%s (%s) is to be deleted under %s, but %s", o.Ref, o.Version, p.declared.version, why)
		}
		if i < writes-1 {
			delete(p.objects, o.Ref.String())
			maps.DeleteFunc(p.objects, func(_ string, pod *unstructured.Unstructured) bool {
				return pod.GetKind() == "Pod" && pod.GetOwnerReferences()[0].UID == o.UID
			})
		}
	}
}

// restore creates everything anew in any order, the PruneSet included, while the manager runs.
func (p *pipeline) restore(t *rapid.T) {
	due := p.replan().Due()
	saved, restored := p.objects, false
	p.objects, p.keptAtRestore = map[string]*unstructured.Unstructured{}, map[string]bool{}
	for name := range saved {
		p.keptAtRestore[name] = !slices.ContainsFunc(due, func(o *Member) bool { return o.Ref.String() == name })
	}
	for _, name := range rapid.Permutation(append(slices.Sorted(maps.Keys(saved)), "PruneSet")).Draw(t, "order") {
		if name == "PruneSet" {
			p.restoreSet()
			restored = true
		} else {
			p.restoreObject(name, saved[name])
		}
		if restored && rapid.IntRange(0, 3).Draw(t, "planned") == 3 {
			p.reconcile(t, 100)
		}
	}
}

// mustStay goes by the manifests and by what runs, and knows nothing of labels.
func (p *pipeline) mustStay(name string) string {
	role := p.roles[name]
	standsIn := func(other string) bool { return other != name && p.roles[other] == role }
	switch {
	case role == "":
		return "no release wrote it"
	case p.declaresLast && p.declared.holds(name):
		return "the declared release holds it"
	case p.landing[name]:
		return "the next release holds it"
	case role != "config" && p.declared.objects[role] != "" && !slices.ContainsFunc(slices.Collect(maps.Keys(p.objects)), standsIn):
		return "nothing else serves as " + role
	case p.protected[name]:
		return "it is protected"
	case slices.Contains(p.history, strings.TrimPrefix(name, "ConfigMap/")):
		return "it is in use"
	case p.keptAtRestore[name]:
		return "it was being kept before the restore"
	}
	return ""
}

func (p *pipeline) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"release":   p.release,
		"rollback":  func(t *rapid.T) { p.start(t, rapid.SampledFrom(p.releases).Draw(t, "to"), false) },
		"step":      func(*rapid.T) { p.step(false) },
		"refuse":    func(*rapid.T) { p.step(true) },
		"finish":    p.finish,
		"reconcile": func(t *rapid.T) { p.reconcile(t, 100) },
		"crash":     func(t *rapid.T) { p.reconcile(t, rapid.IntRange(0, 2).Draw(t, "writes")) },
		"restore":   p.restore,
		"wait":      func(*rapid.T) { p.now = p.now.Add(time.Minute) },
		"protect": func(t *rapid.T) {
			if name := rapid.SampledFrom(p.releases).Draw(t, "release").objects["api"]; p.objects[name] != nil {
				p.protected[name] = true
				p.objects[name].SetAnnotations(map[string]string{"helm.sh/resource-policy": "keep"})
			}
		},
	}
}

// expectPruned makes one more release, approves what that asks for, and finds only what has to stay.
func (p *pipeline) expectPruned(t *rapid.T) {
	p.release(t)
	p.finish(t)
	for range 4 {
		id := p.replan().ID
		p.set.Annotations[v1alpha1.ApproveAnnotation], p.now = id, p.now.Add(time.Minute)
		p.reconcile(t, 100)
	}
	plan := p.decide()
	for name := range p.objects {
		if verdict := verdictOf(plan, name); p.mustStay(name) == "" && !p.declared.holds(name) && verdict.Reason != v1alpha1.ReasonRecreated {
			t.Fatalf("%s has left the manifests, but stays: %+v", name, verdict.Outcome)
		}
	}
}

func TestReleasesThatGoWrong(t *testing.T) {
	for scheme, name := range map[string]func(int) string{
		"integers": func(n int) string { return fmt.Sprint(n + 6) },
		"semantic": func(n int) string { return fmt.Sprintf("v1.%d.%d", 8+n/2, n%2) },
		"hashes":   func(n int) string { return fmt.Sprintf("%07xf", idOf(fmt.Sprint(n))>>36) },
	} {
		t.Run(scheme, rapid.MakeCheck(func(t *rapid.T) {
			p := &pipeline{namespace: newNamespace(t), name: name, roles: map[string]string{}, protected: map[string]bool{}}
			p.declaresLast = rapid.Bool().Draw(t, "declaresLast")
			if !p.declaresLast {
				p.set.Spec.RequireReplacement = nil
			}
			p.tick = rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "tick")
			p.set.Spec.GracePeriod.Duration.Duration = rapid.SampledFrom([]time.Duration{0, 30 * time.Second}).Draw(t, "grace")
			p.release(t)
			p.finish(t)
			p.replan()
			t.Repeat(p.actions())
			p.expectPruned(t)
		}))
	}
}
