package main

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/test/internal/cluster"
)

const addScratch = `{"spec": {"template": {"spec": {
	"volumes": [{"name": "scratch", "emptyDir": {}}],
	"containers": [{"name": "app", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}]}}}}`

// volumeRounds is how often each way is timed, since on a shared host one timing can be half the next.
// It is a multiple of the number of ways, so that each goes first equally often.
const volumeRounds = 15

// way is one manner of giving a namespace's Deployments the volume.
type way struct {
	name string
	// inFlight is how many direct patches are made at once. With none, a VolumePatch does the work.
	inFlight int
}

// ways has a loop with as many requests in flight as the manager, and one with fewer in case that is faster.
var ways = []way{{name: upkeep}, {"Direct patches, 16 at a time", 16}, {"64 at a time", 64}}

// benchVolume gives like Deployments a volume by hand and by a VolumePatch, in rounds on a fresh control plane each.
func benchVolume(ctx context.Context, o options) error {
	results := newTable("A volume for %d Deployments", o.workloads)
	defer results.print()
	timings := map[way][]time.Duration{}
	for round := range volumeRounds {
		err := withRig(ctx, cluster.Options{APIOnly: true}, func(r *rig) error {
			for i := range ways {
				if err := r.loadNamespace(ctx, meta("way", i).Name, o.workloads); err != nil {
					return err
				}
			}
			for i := range ways {
				w := ways[(round+i)%len(ways)]
				took, err := r.timeWay(ctx, w, meta("way", i).Name, o.workloads, results)
				if err != nil {
					return err
				}
				progress("round %d: %s: %.1f s", round+1, w.name, took.Seconds())
				timings[w] = append(timings[w], took)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, w := range ways {
		results.set(w.name, "Until the last is patched, mean, s", "%.2f", mean(timings[w]).Seconds())
		results.set(w.name, "Median, s", "%.2f", percentile(timings[w], 50).Seconds())
		results.set(w.name, "Fastest and slowest, s", "%.1f, %.1f", slices.Min(timings[w]).Seconds(), slices.Max(timings[w]).Seconds())
	}
	return nil
}

func (r *rig) timeWay(ctx context.Context, w way, namespace string, n int, results *table) (time.Duration, error) {
	if w.inFlight > 0 {
		return r.timePatches(ctx, namespace, n, w.inFlight)
	}
	ours, err := r.startUpkeep(ctx)
	if err != nil {
		return 0, err
	}
	defer ours.Kill()
	patch := scratchPatch(namespace)
	took, err := r.watcher.time(ctx, names(namespace, 0, n), func() error { return r.client.Create(ctx, patch) })
	if err != nil {
		return 0, err
	}
	return took, r.noteFootprint(ctx, results, ours, patch, &patch.Status)
}

func (r *rig) timePatches(ctx context.Context, namespace string, n, inFlight int) (time.Duration, error) {
	// As the manager's user, so that these requests too pay for the audit log. Its first one finds the API, untimed.
	audited, err := r.Client()
	if err != nil {
		return 0, err
	}
	first := member(namespace, 0)
	if err := audited.Get(ctx, client.ObjectKeyFromObject(first), first); err != nil {
		return 0, err
	}
	patch := client.RawPatch(types.StrategicMergePatchType, []byte(addScratch))
	return r.watcher.time(ctx, names(namespace, 0, n), func() error {
		return atOnce(inFlight, n, func(i int) error { return audited.Patch(ctx, member(namespace, i), patch) })
	})
}

func member(namespace string, i int) client.Object {
	return deployment(metav1.ObjectMeta{Namespace: namespace, Name: meta(namespace, i).Name}, "", "shared")
}

func (r *rig) loadNamespace(ctx context.Context, namespace string, n int) error {
	if err := r.createNamespaces(ctx, namespace); err != nil {
		return err
	}
	if err := r.client.Create(ctx, secret(metav1.ObjectMeta{Namespace: namespace, Name: "shared"})); err != nil {
		return err
	}
	return r.create(ctx, n, func(i int) client.Object { return member(namespace, i) })
}

func scratchPatch(namespace string) *v1alpha1.VolumePatch {
	return &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "scratch"}, Spec: v1alpha1.VolumePatchSpec{
		Targets: []v1alpha1.Target{{Selector: &metav1.LabelSelector{}}},
		Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		Mounts:  []v1alpha1.Mount{{Name: "scratch", MountPath: "/scratch"}},
		Rollout: v1alpha1.VolumeRollout{Pacing: v1alpha1.Pacing{MaxConcurrent: new(int32(0))}},
	}}
}
