package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/nodesim"
)

// The namespace served has Deployments that are reloaded in place. Each round changes the ConfigMap of one, as it begins
// and as it ends. One round in six is under a freeze of served and paced, which only the second change is forced through.
const (
	served     = "served"
	servedApps = 7
)

func isFrozen(round int) bool { return round%6 == 4 }

// hooks stands in for the applications in served.
type hooks struct {
	// files holds each app's present value, and loaded the one that each pod read when it was last called.
	files, loaded sync.Map
}

func servedName(app int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: served, Name: fmt.Sprint("app", app%servedApps)}
}

func servedApp(app int) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: servedName(app)}
	d.Spec.Template.Labels = map[string]string{identityLabel: d.Name}
	d.Spec.Replicas, d.Spec.Selector = new(int32(2)), &metav1.LabelSelector{MatchLabels: d.Spec.Template.Labels}
	config := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: d.Name}}
	d.Spec.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{Name: "app", Image: "app", VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/config"}}}},
		Volumes:    []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: config}}},
	}
	return d
}

func servedPolicy() *v1alpha1.ReloadPolicy {
	return &v1alpha1.ReloadPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: served, Name: "all"}, Spec: v1alpha1.ReloadPolicySpec{
		Targets: []v1alpha1.Target{{Selector: &metav1.LabelSelector{}}}, Debounce: duration(0), Strategy: v1alpha1.StrategyInPlace,
		Reload:  &v1alpha1.Reload{HTTP: &v1alpha1.HTTPHook{Port: intstr.FromInt32(9090), Path: "/reload"}, Delay: duration(time.Second)},
		Rollout: v1alpha1.ReloadRollout{Pacing: sideBySide(5)},
	}}
}

func (w *world) servedConfig(app int) *corev1.ConfigMap {
	config := &corev1.ConfigMap{ObjectMeta: servedName(app), Data: map[string]string{"value": w.newValue()}}
	w.hooks.files.Store(config.Name, config.Data["value"])
	return config
}

func (w *world) populateServed(ctx context.Context, admin cluster.User) error {
	errs := []error{admin.CreateNamespace(ctx, served)}
	for app := range servedApps {
		errs = append(errs, w.client.Create(ctx, w.servedConfig(app)), w.client.Create(ctx, servedApp(app)))
	}
	return errors.Join(append(errs, w.client.Create(ctx, servedPolicy()))...)
}

// answerHook answers for a simulated pod, which the API server could not reach.
func (w *witness) answerHook(c *call) *http.Response {
	_, _, target := c.object()
	pod := strings.Split(target, ":")[1]
	app, _, _ := strings.Cut(pod, "-")
	value, _ := w.world.hooks.files.Load(app)
	w.world.hooks.loaded.Store(pod, value)
	w.journal.add(actions, "called a reload hook", pod)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
}

// staleApps names the apps in served that have a pod without the present value.
func (s *soak) staleApps(ctx context.Context) ([]string, error) {
	var pods corev1.PodList
	err := s.client.List(ctx, &pods, client.InNamespace(served))
	var stale []string
	for _, pod := range pods.Items {
		app := pod.Labels[identityLabel]
		started, running := nodesim.StartedWith(&pod)
		loaded, _ := s.hooks.loaded.Load(pod.Name)
		if value, _ := s.hooks.files.Load(app); running && loaded != value && started.Files["/config/value"] != value {
			stale = append(stale, app)
		}
	}
	return slices.Compact(stale), err
}

func (s *soak) checkServed(ctx context.Context, complain complainer) error {
	stale, err := s.staleApps(ctx)
	if len(stale) > 0 {
		complain("the policy in %s is Ready, but %v have not been reloaded", served, stale)
	}
	return err
}

func (s *soak) changeServed(ctx context.Context, app int) error {
	s.journal.add(edits, "a ConfigMap that is reloaded in place changes", servedName(app).Name)
	return s.client.Update(ctx, s.servedConfig(app))
}

// freeze sets the annotation to a value in JSON.
func (s *soak) freeze(ctx context.Context, until string) (err error) {
	for _, name := range []string{paced, served} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		err = errors.Join(err, merge(ctx, s.client, namespace, `{"metadata": {"annotations": {%q: %s}}}`, v1alpha1.FreezeUntilAnnotation, until))
	}
	return err
}

func (s *soak) beginServed(ctx context.Context, round int) error {
	if !isFrozen(round) {
		return s.changeServed(ctx, round)
	}
	s.journal.add(edits, "two namespaces are frozen", "")
	err := errors.Join(s.freeze(ctx, `"2999-01-01T00:00:00Z"`), s.changeServed(ctx, round), s.await(ctx, func(ctx context.Context) error {
		policy := servedPolicy()
		err := s.client.Get(ctx, client.ObjectKeyFromObject(policy), policy)
		if !slices.ContainsFunc(policy.Status.Targets, func(t v1alpha1.ObjectStatus) bool { return t.Reason == v1alpha1.ReasonFrozen }) {
			return errors.Join(err, fmt.Errorf("%s holds nothing for the freeze", keyOf(policy)))
		}
		return nil
	}))
	s.witness.frozen.Store(true)
	return err
}

func (s *soak) endServed(ctx context.Context, round int) error {
	if !isFrozen(round) {
		return s.changeServed(ctx, round)
	}
	if err := s.changeServed(ctx, round+1); err != nil {
		return err
	}
	s.journal.add(edits, "a change is forced through a freeze", served)
	now := time.Now().Format(time.RFC3339)
	err := errors.Join(merge(ctx, s.client, servedApp(round+1), `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.NowAnnotation, now),
		s.await(ctx, func(ctx context.Context) error {
			stale, err := s.staleApps(ctx)
			if held := servedName(round).Name; !slices.Equal(stale, []string{held}) {
				return errors.Join(err, fmt.Errorf("the freeze should hold %s and no other, but holds %v", held, stale))
			}
			return nil
		}))
	s.witness.frozen.Store(false)
	return errors.Join(err, s.freeze(ctx, "null"))
}
