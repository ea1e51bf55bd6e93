package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// patchNames are the VolumePatches of each namespace, or in eager its ClusterVolumePatches.
// Each selects the workloads that have its name as a label.
var patchNames = []string{"alpha", "beta"}

// static names a ConfigMap and a Secret that never change.
const static = "static"

// layout is one of the specs that a VolumePatch moves between. They differ in source type, paths, number of volumes
// and the value of a variable.
type layout int

const (
	none layout = iota
	scratch
	settings
	both
	layouts
)

func (l layout) spec(patch string) (spec v1alpha1.VolumePatchSpec) {
	first, second := corev1.Volume{Name: patch + "-1"}, corev1.Volume{Name: patch + "-2"}
	at := func(volume corev1.Volume, directory string) v1alpha1.Mount {
		return v1alpha1.Mount{Name: volume.Name, MountPath: "/" + patch + "/" + directory}
	}
	switch l {
	case scratch:
		first.EmptyDir = &corev1.EmptyDirVolumeSource{}
		spec.Volumes, spec.Mounts = []corev1.Volume{first}, []v1alpha1.Mount{at(first, "a")}
	case settings:
		first.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: static}}
		spec.Volumes, spec.Mounts = []corev1.Volume{first}, []v1alpha1.Mount{at(first, "a")}
	case both:
		first.EmptyDir, second.Secret = &corev1.EmptyDirVolumeSource{}, &corev1.SecretVolumeSource{SecretName: static}
		spec.Volumes, spec.Mounts = []corev1.Volume{first, second}, []v1alpha1.Mount{at(first, "b"), at(second, "a")}
	default:
		return spec
	}
	spec.Env = []v1alpha1.EnvVar{{Name: patch, Value: fmt.Sprint(l), Containers: []string{v1alpha1.AllContainers}}}
	return spec
}

// volumePatch is a VolumePatch as its owner declares it. With the layout none, it does not exist.
type volumePatch struct {
	namespace, name string
	layout          layout
	apps            []*app
	// leaving means that it was deleted in this round, so its name may still be taken.
	leaving bool
}

func (p *volumePatch) spec() v1alpha1.VolumePatchSpec {
	spec := p.layout.spec(p.name)
	spec.Targets = []v1alpha1.Target{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{p.name: "true"}}}}
	spec.Rollout.Pacing = sideBySide(2)
	return spec
}

func (p *volumePatch) object() client.Object {
	if p.namespace == eager {
		return &v1alpha1.ClusterVolumePatch{
			ObjectMeta: metav1.ObjectMeta{Name: p.name},
			Spec:       v1alpha1.ClusterVolumePatchSpec{NamespaceSelector: only(eager), VolumePatchSpec: p.spec()},
		}
	}
	return &v1alpha1.VolumePatch{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: p.name}, Spec: p.spec()}
}

// layoutsOf returns what a pod spec has of each VolumePatch. It is an error if that is no whole layout, or the owner's volume is gone.
func layoutsOf(pod *corev1.PodSpec) (map[string]layout, error) {
	all := v1alpha1.VolumePatchSpec{Volumes: pod.Volumes}
	for _, container := range pod.Containers {
		for _, mount := range container.VolumeMounts {
			all.Mounts = append(all.Mounts, v1alpha1.Mount{Name: mount.Name, MountPath: mount.MountPath})
		}
		for _, variable := range container.Env {
			all.Env = append(all.Env, v1alpha1.EnvVar{Name: variable.Name, Value: variable.Value})
		}
	}
	if len(describe("secret", all)) != 2 {
		return nil, errors.New("the owner's volume or mount is gone")
	}
	found := map[string]layout{}
	for _, patch := range patchNames {
		has := describe(patch, all)
		for l := range layouts {
			if slices.Equal(has, describe(patch, l.spec(patch))) {
				found[patch] = l
			}
		}
		if _, whole := found[patch]; !whole {
			return nil, fmt.Errorf("of VolumePatch %s it has %q", patch, has)
		}
	}
	return found, nil
}

// describe lists the volumes, mounts and variables whose names start with prefix, without the API server's defaults.
func describe(prefix string, spec v1alpha1.VolumePatchSpec) []string {
	var parts []string
	for _, v := range spec.Volumes {
		parts = append(parts, fmt.Sprintf("%s emptyDir=%t configMap=%t secret=%t",
			v.Name, v.EmptyDir != nil, v.ConfigMap != nil, v.Secret != nil))
	}
	for _, m := range spec.Mounts {
		parts = append(parts, m.Name+" at "+m.MountPath)
	}
	for _, e := range spec.Env {
		parts = append(parts, e.Name+"="+e.Value)
	}
	slices.Sort(parts)
	return slices.DeleteFunc(parts, func(part string) bool { return !strings.HasPrefix(part, prefix) })
}
