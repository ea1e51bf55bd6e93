package engine_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/check"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	policyof "upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
	"upkeep.dev/upkeep/controllers/internal/plan/volume"
)

// manager stands in for controller-runtime around the real engines. It reconciles a policy only when the engine has
// asked for that, so a wake-up that is lost stays lost.
type manager struct {
	prometheus prometheus
	*WithT
	*cluster
	reloads *engine.Engine[reload.Memo]
	volumes *engine.Engine[volume.Memo]
	// policies are by name.
	policies map[string]*policy
	// archives keep the history of each ConfigMap, for the policies that want one. archive is that of "config".
	archives map[string]*archive
	archive  *archive
	woken    map[string]bool
	// inTurn makes the writes one after another, so that a run can be repeated exactly.
	inTurn  bool
	onEvent func(*workload.Workload, rollout.Event)
	// onStep sees each step that a planner returns.
	onStep func(*workload.Workload, rollout.Step)
	// statusErr fails every status write, and errors counts the reconciles that have failed.
	statusErr error
	errors    int
	// forbidden is the reload planner's.
	forbidden outcome.Outcome

	// These are guarded by the cluster's lock.
	wakeAt map[string]time.Time
	jobs   []func()
}

// policy is a ReloadPolicy or a VolumePatch. generation is as the manager's watch has it, and lags behind live.
type policy struct {
	reload           *v1alpha1.ReloadPolicySpec
	patch            *v1alpha1.VolumePatchSpec
	generation, live int64
	request          string
	annotations      map[string]string
	rules            *reload.Rules
	status           v1alpha1.TargetsStatus
}

func newManager(g *WithT) *manager {
	m := &manager{WithT: g, cluster: newCluster(), policies: map[string]*policy{}, onStep: func(*workload.Workload, rollout.Step) {}}
	m.archives, m.onEvent = map[string]*archive{}, func(*workload.Workload, rollout.Event) {}
	m.woken, m.archive = map[string]bool{}, m.archiveOf("config")
	m.restart()
	return m
}

// restart loses all that was in memory, and the writes that were still to be made.
func (m *manager) restart() {
	m.deliver()
	runner := func() engine.Runner {
		return func(jobs []func()) {
			defer m.lock()()
			m.jobs = append(m.jobs, jobs...)
		}
	}
	m.reloads = &engine.Engine[reload.Memo]{Cluster: m, Writer: m, Clock: m.clock, Queue: m, NewRunner: runner, Reloader: m, Checker: &m.prometheus}
	m.reloads.Go = func(job func()) { runner()([]func(){job}) }
	m.volumes = &engine.Engine[volume.Memo]{Cluster: m, Writer: m, Clock: m.clock, Queue: m, NewRunner: runner}
	m.wakeAt, m.jobs, m.expiry = map[string]time.Time{}, nil, nil
	for _, d := range m.apps {
		d.snapshot = nil
		if !d.deleted {
			m.see(d, d.live())
		}
	}
	for name, object := range m.configMaps {
		delete(m.sources, name)
		m.seeSource(object)
	}
	for name := range m.policies {
		m.AddAfter(outcome.Ref{Name: name}, 0)
	}
}

func (*manager) Policies([]schema.GroupResource, string) []*policyof.Policy { return nil }

func (m *manager) AddAfter(policy outcome.Ref, delay time.Duration) {
	defer m.lock()()
	if at, queued := m.wakeAt[policy.Name]; !queued || m.clock.Now().Add(delay).Before(at) {
		m.wakeAt[policy.Name] = m.clock.Now().Add(delay)
	}
}

// declare creates or edits a policy from its spec, which targets everything and has no canary unless it says otherwise.
func (m *manager) declare(name, spec string) *policy {
	if !strings.Contains(spec, "targets:") {
		spec += ", targets: [{selector: {}}]"
	}
	switch {
	case strings.Contains(spec, "canary"):
	case strings.Contains(spec, "rollout: {"):
		spec = strings.Replace(spec, "rollout: {", "rollout: {canary: 0, ", 1)
	default:
		spec += ", rollout: {canary: 0}"
	}
	p := cmp.Or(m.policies[name], &policy{})
	if strings.Contains(spec, "volumes:") {
		p.patch = nil
		m.Expect(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.patch)).To(Succeed())
	} else {
		p.reload = nil
		m.Expect(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.reload)).To(Succeed())
		var err error
		p.rules, err = reload.Compile("ReloadPolicy", &metav1.ObjectMeta{Name: name}, p.reload)
		m.Expect(err).NotTo(HaveOccurred())
	}
	p.live++
	p.generation, m.policies[name] = p.live, p
	m.AddAfter(outcome.Ref{Name: name}, 0)
	return p
}

// deliver passes the watch events that are on their way to the view and the engines.
func (m *manager) deliver() {
	unlock := m.lock()
	var changes []engine.Change
	for _, event := range m.events {
		changes = append(changes, event())
		m.wakeHistory(changes[len(changes)-1])
	}
	m.events = nil
	unlock()
	for _, change := range changes {
		m.notice(change)
	}
}

func (m *manager) notice(change engine.Change) {
	for _, policy := range slices.Concat(m.reloads.Notice(change), m.volumes.Notice(change)) {
		m.AddAfter(policy, 0)
	}
}

// reconcile runs the policies that are due, and reports whether there were any.
func (m *manager) reconcile() (ran bool) {
	for _, name := range slices.Sorted(maps.Keys(m.policies)) {
		unlock := m.lock()
		at, queued := m.wakeAt[name]
		due := queued && !at.After(m.clock.Now())
		if due {
			delete(m.wakeAt, name)
		}
		if unlock(); !due {
			continue
		}
		ran = true
		if p := m.policies[name]; p.patch != nil {
			planner := volume.NewPlanner(policyof.Of(&v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: *p.patch}), volume.Setting{Known: workload.Builtin()}, m)
			run(m, m.volumes, name, &engine.Policy[volume.Memo]{
				Controls: p.patch.Controls, Limits: planner.Limits, Covers: planner.Covers, Watches: planner.Watches, Plan: planner.Plan, Halted: planner.Halted,
			})
		} else {
			planner := m.reloadPlanner(name)
			run(m, m.reloads, name, &engine.Policy[reload.Memo]{
				Controls: p.reload.Controls, Limits: planner.Limits, Plan: planner.Plan, Halted: planner.Halted,
				Covers:  func(*workload.Workload) (int, bool) { return 0, true },
				Watches: func(*workload.Workload, *config.Source) bool { return false },
			})
		}
	}
	return ran
}

func (m *manager) reloadPlanner(name string) *reload.Planner {
	return &reload.Planner{Rules: m.policies[name].rules, Key: simulatedKey, Catalog: m, Histories: m, Pinner: m, Forbidden: m.forbidden}
}

func run[Memo any](m *manager, e *engine.Engine[Memo], name string, policy *engine.Policy[Memo]) {
	p, plan := m.policies[name], policy.Plan
	generation := p.generation
	policy.Ref, policy.Version = outcome.Ref{Namespace: namespace, Name: name}, fmt.Sprint(generation, m.forbidden)
	policy.Generation, policy.Request, policy.Status, policy.Overall = generation, p.request, p.status, outcome.Done.Because("Done", "")
	policy.Annotations, policy.OnEvent, policy.OnOutcome = p.annotations, m.onEvent, func(*workload.Workload, outcome.Outcome) {}
	policy.OnChecked = func(check.Report) {}
	policy.OnFailures = func(failures []rollout.FailedChange) {
		defer m.lock()()
		for _, f := range failures {
			m.woken[drift.ParseInput(f.Input).Name] = true
		}
	}
	policy.Plan = func(view rollout.View, memo *Memo) rollout.Step {
		step := plan(view, memo)
		m.onStep(view.Workload, step)
		return step
	}
	policy.Current = func(context.Context) (bool, error) {
		defer m.request()()
		return p.live == generation, nil
	}
	policy.WriteStatus = func(_ context.Context, status *v1alpha1.TargetsStatus) error {
		if reflect.DeepEqual(&p.status, status) {
			return nil
		}
		defer m.request()()
		if m.statusErr == nil {
			p.status = *status
		}
		return m.statusErr
	}
	if e.Run(context.Background(), policy) != nil {
		m.errors++
		m.AddAfter(policy.Ref, time.Second)
	}
}

// act makes some of the writes that are queued. They race each other, a reconcile, and news of an unrelated change.
func (m *manager) act(count int) {
	jobs := m.jobs[:min(count, len(m.jobs))]
	m.jobs = slices.Clone(m.jobs[len(jobs):])
	if m.inTurn {
		for _, job := range jobs {
			job()
		}
		return
	}
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(job)
	}
	running.Go(func() { m.notice(engine.Change{Namespace: namespace, Sources: []*config.Source{{}}}) })
	m.reconcile()
	running.Wait()
}

// settle lets the manager do all that it can without time passing or pods changing.
func (m *manager) settle() {
	m.deliver()
	for rounds := 0; m.reconcile() || len(m.jobs)+len(m.events) > 0; rounds++ {
		if rounds == 100 {
			m.Fail("the manager never comes to rest")
		}
		m.deliver()
		m.act(len(m.jobs))
	}
}

// wait lets time pass, and the manager act before and after.
func (m *manager) wait(d time.Duration) {
	m.settle()
	m.clock.SetTime(m.clock.Now().Add(d))
	m.settle()
}

// finish lets some rollouts run to their end, one after another.
func (m *manager) finish(rollouts int) {
	for range 2 * rollouts {
		m.settle()
		m.rollAll()
	}
	m.wait(time.Second)
}

func (p *policy) reasons() map[string]string {
	reasons := map[string]string{}
	for _, target := range p.status.Targets {
		reasons[target.Name] = target.Reason
	}
	return reasons
}

func (p *policy) ready() metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(p.status.Conditions, v1alpha1.ConditionReady), metav1.Condition{})
}
