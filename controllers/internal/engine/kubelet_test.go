package engine_test

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// refused is a value on which an application's hook fails. It goes on with the one that it had.
const refused = "refused"

// kubelet is how the nodes behave. This file is for pods that have their ConfigMap as files, and read those when their hook is called.
type kubelet struct {
	// gracePeriod is how long a pod takes to terminate. quotaIsFull keeps any from being created.
	gracePeriod time.Duration
	quotaIsFull bool
	// onStart sees each container that has just read its config.
	onStart func(*deployment, *pod)
	// refreshLag is how long the files take to arrive once a pod has been annotated.
	refreshLag time.Duration
	calls      []call
	// annotateErr fails the next write to a pod.
	annotateErr error
}

type call struct {
	pod, value string
	at         time.Time
}

// mounted is the part of a pod that has files.
type mounted struct {
	files    map[string]string
	progress *workload.ReloadProgress
	// refreshAt is when the files are next brought up to date, or zero. unreachable makes every call fail.
	refreshAt   time.Time
	unreachable bool
}

// addMounting creates a Deployment with three pods that mount a ConfigMap, and rolls it out.
func (c *cluster) addMounting(name, configMap string, edit func(*corev1.Container)) {
	container := corev1.Container{Name: "main", VolumeMounts: []corev1.VolumeMount{{Name: "files", MountPath: "/files"}}}
	edit(&container)
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	c.create(name, &deployment{reads: []read{{config: configMap}}}, 3, corev1.PodSpec{
		Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{ConfigMap: source}}},
	})
}

// refreshFiles is one step of the kubelets.
func (c *cluster) refreshFiles() {
	for _, d := range c.apps {
		for i := range d.pods {
			if p := &d.pods[i]; !p.refreshAt.IsZero() && !p.refreshAt.After(c.clock.Now()) {
				p.files, p.refreshAt = c.wouldSee(d), time.Time{}
			}
		}
	}
}

func (c *cluster) pod(name string) (*deployment, *pod) {
	d := c.app(name[:strings.LastIndex(name, "-")])
	if at := slices.IndexFunc(d.pods, func(p pod) bool { return p.name == name }); at >= 0 {
		return d, &d.pods[at]
	}
	return d, nil
}

func (c *cluster) Call(_ context.Context, _, name string, _ *hook.Hook) error {
	defer c.request()()
	_, p := c.pod(name)
	if p == nil {
		return &hook.FailedError{How: "HTTP status 404"}
	}
	c.calls = append(c.calls, call{pod: name, value: p.files["a"], at: c.clock.Now()})
	if p.unreachable || strings.HasPrefix(p.files["a"], refused) {
		return &hook.FailedError{How: "HTTP status 500", Unreached: p.unreachable}
	}
	p.sees = p.files
	return nil
}

func (c *cluster) Annotate(_ context.Context, _, name string, _ types.UID, progress *workload.ReloadProgress) error {
	defer c.request()()
	d, p := c.pod(name)
	err := c.annotateErr
	if c.annotateErr = nil; p == nil || err != nil {
		return err
	}
	if p.progress = progress; p.refreshAt.IsZero() {
		p.refreshAt = c.clock.Now().Add(c.refreshLag)
	}
	c.refreshFiles()
	c.store(d)
	return nil
}
