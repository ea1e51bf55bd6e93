package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// The namespace blameless has Deployments that share one ConfigMap, under a policy with one canary and Rollback. Each round
// gives it a good value, whose rollout meets a mishap that is not the value's fault. The manager must never write it.
const (
	blameless     = "blameless"
	blamelessApps = 2
	// blamelessTimeout is the policy's. It is short, so that a mishap outlasts it within a round.
	blamelessTimeout = 8 * time.Second
	// renewEvery is how many rounds the Deployments serve. After ten restarts, Upkeep would back off from them.
	renewEvery = 6
)

// mishap is trouble for a rollout. begin comes just before the good value. end comes once the policy's timeout has passed,
// and lets the rollout finish.
type mishap struct {
	begin, end func(*soak, context.Context) error
	// busy means that nodes are drained and owners deploy at random meanwhile.
	busy bool
}

var mishaps = []mishap{
	{begin: (*soak).lengthenBake, end: (*soak).drainInBake, busy: true},
	{begin: (*soak).fillQuota, end: (*soak).freeQuota},
	{begin: (*soak).deployBadImage, end: (*soak).deployGoodImage},
}

// mishapState is what the rounds have made of the namespace.
type mishapState struct {
	// firstApp is the number of the canary. The other Deployments follow it.
	firstApp int
	mishap
	// value is the ConfigMap's, since began.
	value string
	began time.Time
}

func blamelessName(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: blameless, Name: name}
}

func blamelessConfig(value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: blamelessName("shared"), Data: map[string]string{"MODE": value}}
}

func blamelessPolicy() *v1alpha1.ReloadPolicy {
	policy := guardedPolicy()
	policy.Namespace, policy.Spec.Debounce, policy.Spec.Rollout.Timeout = blameless, duration(0), duration(blamelessTimeout)
	return policy
}

// blamelessApp is the canary for 0. Its name has leading zeros, since workloads start in the order of their names.
func (w *world) blamelessApp(i int) *appsv1.Deployment {
	d := guardedApp(w.trouble.firstApp + i)
	d.ObjectMeta = blamelessName(fmt.Sprintf("app%04d", w.trouble.firstApp+i))
	return d
}

func (w *world) populateBlameless(ctx context.Context, admin cluster.User) error {
	errs := []error{admin.CreateNamespace(ctx, blameless), w.client.Create(ctx, blamelessConfig(w.newValue()))}
	for i := range blamelessApps {
		errs = append(errs, w.client.Create(ctx, w.blamelessApp(i)))
	}
	return errors.Join(append(errs, w.client.Create(ctx, blamelessPolicy()))...)
}

// renewBlameless creates new Deployments before it deletes the old, so that the ConfigMap always has a user and keeps its history.
func (w *world) renewBlameless(ctx context.Context) (err error) {
	w.trouble.firstApp += blamelessApps
	for i := range blamelessApps {
		err = errors.Join(err, w.client.Create(ctx, w.blamelessApp(i)), w.client.Delete(ctx, w.blamelessApp(i-blamelessApps)))
	}
	return err
}

func (s *soak) beginMishap(ctx context.Context, round int) error {
	if round%renewEvery == 0 {
		if err := s.renewBlameless(ctx); err != nil {
			return err
		}
	}
	// The pods have to be healthy on the old value, or there would be nothing to roll back to.
	if err := errors.Join(s.await(ctx, s.blamelessAvailable), s.policyIs(ctx, blamelessPolicy(), v1alpha1.ReasonUpToDate)); err != nil {
		return err
	}
	s.trouble.mishap, s.trouble.value = mishaps[round%len(mishaps)], s.newValue()
	if err := s.trouble.begin(s, ctx); err != nil {
		return err
	}
	s.trouble.began = time.Now()
	s.journal.add(edits, "a ConfigMap under Rollback gets a good value", blameless)
	return s.client.Update(ctx, blamelessConfig(s.trouble.value))
}

// endMishap gives the manager the time to blame the value, ends the trouble, and waits for every pod to have the value.
func (s *soak) endMishap(ctx context.Context) error {
	const margin = 2 * time.Second
	time.Sleep(time.Until(s.trouble.began.Add(blamelessTimeout + margin)))
	s.trouble.busy = false
	if err := s.trouble.end(s, ctx); err != nil {
		return err
	}
	if err := s.policyIs(ctx, blamelessPolicy(), v1alpha1.ReasonUpToDate); err != nil {
		return err
	}
	return s.await(ctx, func(ctx context.Context) error {
		var pods corev1.PodList
		errs := []error{s.blamelessAvailable(ctx), s.client.List(ctx, &pods, client.InNamespace(blameless))}
		for _, pod := range pods.Items {
			if started, _ := nodesim.StartedWith(&pod); pod.DeletionTimestamp == nil && started.Env["MODE"] != s.trouble.value {
				errs = append(errs, fmt.Errorf("pod %s does not have the good value %s", keyOf(&pod), s.trouble.value))
			}
		}
		return errors.Join(errs...)
	})
}

func (s *soak) blamelessAvailable(ctx context.Context) error {
	for i := range blamelessApps {
		d := s.blamelessApp(i)
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(d), d); err != nil {
			return err
		}
		want, status := *d.Spec.Replicas, d.Status
		rolledOut := status.ObservedGeneration == d.Generation && status.Replicas == want && status.UpdatedReplicas == want
		if !rolledOut || status.AvailableReplicas != want {
			return fmt.Errorf("%s is not available: %+v", keyOf(d), status)
		}
	}
	return nil
}

// overwriteGoodValue passes on a write of the ConfigMap in blameless. Even trying one is wrong.
func (w *witness) overwriteGoodValue(request *http.Request, c *call) (*http.Response, error) {
	w.journal.violate("a good value is overwritten: %s: %s", c, c.body)
	return w.transport.RoundTrip(request)
}

func (s *soak) setBake(ctx context.Context, bake string) error {
	return merge(ctx, s.client, blamelessPolicy(), `{"spec": {"rollout": {"bake": %q}}}`, bake)
}

func (s *soak) lengthenBake(ctx context.Context) error { return s.setBake(ctx, "1h") }

// drainInBake drains every node in turn, in a bake that has lasted for longer than the timeout.
func (s *soak) drainInBake(ctx context.Context) error {
	for node := range nodesim.NodeCount {
		s.journal.add(edits, "a node is drained late in a bake", blameless)
		if err := errors.Join(s.drain(ctx, node), s.await(ctx, s.blamelessAvailable)); err != nil {
			return err
		}
	}
	return s.setBake(ctx, "1s")
}

// drain evicts the pods of blameless from a node, which is counted from 0.
func (w *world) drain(ctx context.Context, node int) error {
	var pods corev1.PodList
	err := w.client.List(ctx, &pods, client.InNamespace(blameless), client.MatchingFields{"spec.nodeName": fmt.Sprint("node-", node+1)})
	for _, pod := range pods.Items {
		err = errors.Join(err, client.IgnoreNotFound(w.client.SubResource("eviction").Create(ctx, &pod, &policyv1.Eviction{})))
	}
	return err
}

func (w *world) drainAtRandom(ctx context.Context, _ *app) error {
	if !w.trouble.busy {
		return errNotNow
	}
	return w.drain(ctx, w.random.IntN(nodesim.NodeCount))
}

func fullQuota() *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: blamelessName("full"), Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")},
	}}
}

// fillQuota returns once no pod can be created.
func (s *soak) fillQuota(ctx context.Context) error {
	s.journal.add(edits, "a quota is full", blameless)
	quota := fullQuota()
	return errors.Join(s.client.Create(ctx, quota), s.await(ctx, func(ctx context.Context) error {
		pod := &corev1.Pod{ObjectMeta: blamelessName("probe"), Spec: s.blamelessApp(0).Spec.Template.Spec}
		if err := s.client.Create(ctx, pod, client.DryRunAll); !apierrors.IsForbidden(err) {
			return errors.Join(fmt.Errorf("%s is not in force", keyOf(quota)), err)
		}
		return nil
	}))
}

// freeQuota waits for the halt first.
func (s *soak) freeQuota(ctx context.Context) error {
	if err := s.policyIs(ctx, blamelessPolicy(), v1alpha1.ReasonRolloutFailed); err != nil {
		return err
	}
	return s.client.Delete(ctx, fullQuota())
}

func (w *world) deploy(ctx context.Context, i int, image string) error {
	patch := fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": %q}]}}}}`, image)
	return w.client.Patch(ctx, w.blamelessApp(i), client.RawPatch(types.StrategicMergePatchType, patch))
}

func (w *world) deployAtRandom(ctx context.Context, _ *app) error {
	if !w.trouble.busy {
		return errNotNow
	}
	return w.deploy(ctx, w.random.IntN(blamelessApps), "app:"+w.newValue())
}

func (s *soak) deployBadImage(ctx context.Context) error {
	s.journal.add(edits, "an owner deploys a bad image just before a good value", blameless)
	return s.deploy(ctx, 0, nodesim.Broken)
}

func (s *soak) deployGoodImage(ctx context.Context) error {
	s.journal.add(edits, "an owner replaces a bad image", blameless)
	return s.deploy(ctx, 0, "app:"+s.newValue())
}
