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

	"pgregory.net/rapid"
)

// TestMain fixes the seed. To explore, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

// pipeline releases an app one write at a time, and keeps its own account of what is true.
// The app is a Deployment with two revisions of history, and a ConfigMap and Service per release.
type pipeline struct {
	*namespace
	name func(number int) string

	versions []string // in the order in which they were started
	steps    []func() // what remains of the release under way
	history  []string // the ConfigMaps that the Deployment uses, or can roll back to

	// pending holds the versions that were started after every version declared so far.
	pending   map[string]bool
	protected map[string]bool
	// pruned holds "Kind/name@version".
	pruned map[string]bool
	// seen holds the names that carried the declared version at some plan since it was declared.
	seen map[string]bool
}

func (p *pipeline) declared() string { return p.set.Spec.Version.String() }

func (p *pipeline) versionOf(name string) string { return p.objects[name].GetLabels()["version"] }

func (p *pipeline) apply(name, version string, body ...string) {
	if p.protected[name] {
		body = append(body, `metadata: {annotations: {helm.sh/resource-policy: keep}}`)
	}
	p.put(name, version, body...)
}

// start replaces whatever release is under way, whose remaining steps are never taken.
func (p *pipeline) start(t *rapid.T, version string) {
	config := "config-" + version
	p.steps = rapid.Permutation([]func(){
		func() { p.apply("ConfigMap/"+config, version) },
		func() { p.apply("Service/api-"+version, version) },
		func() {
			p.apply("Deployment/web", version, templateUsing(config))
			p.history = append(slices.DeleteFunc(p.history, func(c string) bool { return c == config }), config)
			p.history = p.history[max(0, len(p.history)-2):]
			for i, config := range p.history {
				p.put(fmt.Sprint("ReplicaSet/web-", i), "", templateUsing(config))
			}
		},
		func() {
			if version != p.declared() {
				p.declare(version)
				clear(p.pending)
				clear(p.seen)
			}
		},
	}).Draw(t, "order")
}

func (p *pipeline) release(t *rapid.T) {
	version := p.name(len(p.versions) + 1)
	p.versions, p.pending[version] = append(p.versions, version), true
	p.start(t, version)
}

func (p *pipeline) step(*rapid.T) {
	if len(p.steps) > 0 {
		p.steps[0]()
		p.steps = p.steps[1:]
	}
}

func (p *pipeline) finish(t *rapid.T) {
	for len(p.steps) > 0 {
		p.step(t)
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
	for name := range p.objects {
		p.seen[name] = p.seen[name] || p.versionOf(name) == p.declared()
	}
	for _, o := range due {
		if why := p.mustStay(o.Ref.String()); why != "" {
			t.Fatalf("%s (%s) is to be deleted under %s, but %s", o.Ref, o.Version, p.declared(), why)
		}
	}
	for _, o := range due[:min(len(due), writes-1)] {
		p.pruned[o.Ref.String()+"@"+o.Version] = true
		delete(p.objects, o.Ref.String())
	}
}

func (p *pipeline) mustStay(name string) string {
	version, names := p.versionOf(name), slices.Collect(maps.Keys(p.objects))
	switch {
	case version == p.declared():
		return "it is current"
	case version == "":
		return "it is unlabelled"
	case p.pending[version]:
		return "it is ahead"
	case p.protected[name]:
		return "it is protected"
	case slices.Contains(p.history, strings.TrimPrefix(name, "ConfigMap/")):
		return "it is in use"
	case !slices.ContainsFunc(names, func(other string) bool { return p.versionOf(other) == p.declared() }):
		return "nothing is current"
	case slices.ContainsFunc(names, func(other string) bool { return p.seen[other] && p.versionOf(other) != p.declared() }):
		return "a release is half applied"
	}
	return ""
}

func (p *pipeline) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"release":   p.release,
		"rollback":  func(t *rapid.T) { p.start(t, rapid.SampledFrom(p.versions).Draw(t, "to")) },
		"step":      p.step,
		"finish":    p.finish,
		"reconcile": func(t *rapid.T) { p.reconcile(t, 100) },
		"crash":     func(t *rapid.T) { p.reconcile(t, rapid.IntRange(0, 2).Draw(t, "writes")) },
		"wait":      func(*rapid.T) { p.now = p.now.Add(time.Minute) },
		"protect": func(t *rapid.T) {
			if name := "Service/api-" + rapid.SampledFrom(p.versions).Draw(t, "version"); p.objects[name] != nil {
				p.protected[name] = true
				p.apply(name, p.versionOf(name))
			}
		},
	}
}

func TestReleasesInAnyOrder(t *testing.T) {
	for scheme, name := range map[string]func(int) string{
		"integers": func(n int) string { return fmt.Sprint(n + 6) },
		"semantic": func(n int) string { return fmt.Sprintf("v1.%d.%d", 8+n/2, n%2) },
		"hashes":   func(n int) string { return fmt.Sprintf("%07xf", idOf(fmt.Sprint(n))>>36) },
	} {
		t.Run(scheme, rapid.MakeCheck(func(t *rapid.T) {
			p := &pipeline{
				namespace: newNamespace(t), name: name,
				pending: map[string]bool{}, protected: map[string]bool{}, pruned: map[string]bool{}, seen: map[string]bool{},
			}
			p.tick = rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "tick")
			p.set.Spec.GracePeriod.Duration.Duration = rapid.SampledFrom([]time.Duration{0, 30 * time.Second}).Draw(t, "grace")
			p.release(t)
			p.finish(t)
			t.Repeat(p.actions())

			p.release(t)
			p.finish(t)
			for range 3 {
				p.reconcile(t, 100)
				p.now = p.now.Add(time.Minute)
			}
			for name := range p.objects {
				if p.mustStay(name) == "" && !p.pruned[name+"@"+p.versionOf(name)] {
					t.Fatalf("%s is due, but stays: %+v", name, verdictOf(p.decide(), name).Outcome)
				}
			}
		}))
	}
}
