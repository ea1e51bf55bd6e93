package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// The namespace guarded has Deployments that share one ConfigMap, under a policy with one canary and Rollback. Two rounds in
// six give it a value that crashes pods. In one, a deploy tool puts that back. In the other, a fix lands just before the rollback.
const (
	guarded     = "guarded"
	guardedApps = 3
)

func guardedName(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: guarded, Name: name}
}

// guardedConfig makes each value differ from every other by its mark.
func guardedConfig(mode, mark string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: guardedName("shared"), Data: map[string]string{"MODE": mode, "MARK": mark}}
}

func guardedPolicy() *v1alpha1.ReloadPolicy {
	policy := &v1alpha1.ReloadPolicy{ObjectMeta: guardedName("all")}
	policy.Spec.Targets = []v1alpha1.Target{{Selector: &metav1.LabelSelector{}}}
	policy.Spec.Rollout.MaxRestarts, policy.Spec.Rollout.OnFailure = new(int32(1)), v1alpha1.FailureRollback
	policy.Spec.Rollout.Bake = duration(time.Second)
	return policy
}

func guardedApp(i int) *appsv1.Deployment {
	d := untidyApp(2*i + 1) // The odd ones have room for all their pods.
	d.Namespace = guarded
	return d
}

func (w *world) populateGuarded(ctx context.Context, admin cluster.User) error {
	return errors.Join(admin.CreateNamespace(ctx, guarded), w.client.Create(ctx, guardedConfig("good", "first")),
		w.createGuarded(ctx, 0), w.client.Create(ctx, guardedPolicy()))
}

func (w *world) createGuarded(ctx context.Context, round int) (err error) {
	for i := range guardedApps {
		err = errors.Join(err, w.client.Create(ctx, guardedApp(round*guardedApps+i)))
	}
	return err
}

// renewGuarded replaces the Deployments. The canary is restarted six times in two rounds, and after ten Upkeep would back off.
func (s *soak) renewGuarded(ctx context.Context, round int) error {
	err := s.client.DeleteAllOf(ctx, &appsv1.Deployment{}, client.InNamespace(guarded))
	if err = errors.Join(err, s.createGuarded(ctx, round)); err != nil {
		return err
	}
	return s.await(ctx, func(ctx context.Context) error {
		var apps appsv1.DeploymentList
		err := s.client.List(ctx, &apps, client.InNamespace(guarded))
		for _, d := range apps.Items {
			if d.Status.AvailableReplicas != *d.Spec.Replicas {
				return fmt.Errorf("%s is not available: %+v", keyOf(&d), d.Status)
			}
		}
		return err
	})
}

func putsBack(round int) bool  { return round%6 == 1 }
func racesAFix(round int) bool { return round%6 == 2 }

// writerOf is the field manager of a round's bad value. Each round has its own, since after a rollback, the same writer's next
// bad value only halts.
func writerOf(round int) client.FieldOwner { return client.FieldOwner(fmt.Sprint("deployer-", round)) }

// policyIs waits for a policy to have a reason, on all that has been written so far.
func (s *soak) policyIs(ctx context.Context, policy *v1alpha1.ReloadPolicy, reason string) error {
	token := s.newValue()
	if err := merge(ctx, s.client, policy, `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.RequestedAtAnnotation, token); err != nil {
		return err
	}
	return s.await(ctx, func(ctx context.Context) error {
		err := s.client.Get(ctx, client.ObjectKeyFromObject(policy), policy)
		ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady)
		if err == nil && (policy.Status.LastHandledRequest != token || ready == nil || ready.Reason != reason) {
			err = fmt.Errorf("%s is not %s: %+v", keyOf(policy), reason, policy.Status.Targets)
		}
		return err
	})
}

func (s *soak) beginRollback(ctx context.Context, round int) error {
	if !putsBack(round) && !racesAFix(round) {
		return nil
	}
	if putsBack(round) && round > 1 {
		if err := s.renewGuarded(ctx, round); err != nil {
			return err
		}
	}
	if err := s.policyIs(ctx, guardedPolicy(), v1alpha1.ReasonUpToDate); err != nil {
		return err
	}
	s.witness.overwrites.Store(0)
	if racesAFix(round) {
		s.witness.racingFix.Store(guardedConfig("good", fmt.Sprint("fix ", round)))
	}
	s.journal.add(edits, "a ConfigMap under Rollback gets a value that crashes pods", guarded)
	return s.client.Update(ctx, guardedConfig(nodesim.Crashes, fmt.Sprint(round)), writerOf(round))
}

func (s *soak) endRollback(ctx context.Context, round int) error {
	want, overwrites, reason := guardedConfig("good", fmt.Sprint("fix ", round)), int64(0), v1alpha1.ReasonUpToDate
	switch {
	case putsBack(round):
		want, overwrites, reason = guardedConfig(nodesim.Crashes, fmt.Sprint(round)), 1, v1alpha1.ReasonKnownBad
		if err := s.policyIs(ctx, guardedPolicy(), v1alpha1.ReasonRolledBack); err != nil {
			return err
		}
		s.journal.add(edits, "a deploy tool puts back a value that was rolled back", guarded)
		if err := s.client.Update(ctx, want.DeepCopy(), writerOf(round)); err != nil {
			return err
		}
	case !racesAFix(round):
		return nil
	}
	live := guardedConfig("", "")
	if err := errors.Join(s.policyIs(ctx, guardedPolicy(), reason), s.client.Get(ctx, client.ObjectKeyFromObject(live), live)); err != nil {
		return err
	}
	if count := s.witness.overwrites.Load(); !maps.Equal(live.Data, want.Data) || count != overwrites {
		s.journal.violate("%s has %v after %d rollbacks, and should have %v after %d", keyOf(live), live.Data, count, want.Data, overwrites)
	}
	if reached := s.witness.restartedIn(guarded); putsBack(round) && len(reached) != 1 {
		s.journal.violate("a bad config has reached %v, with one canary", reached)
	}
	return s.client.Update(ctx, guardedConfig("good", s.newValue()))
}

// overwrite passes a rollback on, after the fix that races it, if there is one.
func (w *witness) overwrite(request *http.Request) (*http.Response, error) {
	if fix := w.racingFix.Swap(nil); fix != nil {
		if err := w.world.client.Update(request.Context(), fix); err != nil {
			w.racingFix.Store(fix) // The API server may be restarting.
			return nil, err
		}
		w.journal.add(edits, "a fix lands just before a rollback", guarded)
	}
	response, err := w.transport.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		w.overwrites.Add(1)
		w.journal.add(actions, "rolled a ConfigMap back", guarded)
	}
	return response, err
}
