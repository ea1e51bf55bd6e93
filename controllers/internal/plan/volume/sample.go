package volume

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

// Sample returns a pod template with all that the patch adds, and next to nothing else. A write that is being admitted
// cannot be tried in a dry run itself, so this is tried in its place.
func (p *Planner) Sample() corev1.PodTemplateSpec {
	spec := corev1.PodSpec{Volumes: slices.Clone(p.spec.Volumes)}
	// A container for each, since mounts and variables that are meant for different containers may have the same path or name.
	add := func(c corev1.Container) {
		c.Name, c.Image = "sample-"+strconv.Itoa(len(spec.Containers)), "sample"
		spec.Containers = append(spec.Containers, c)
	}
	add(corev1.Container{})
	for _, mount := range p.spec.Mounts {
		if named(spec.Volumes, mount.Name) == nil {
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: mount.Name}) // It stands for the workload's own.
		}
		add(corev1.Container{VolumeMounts: []corev1.VolumeMount{volumeMount(mount)}})
	}
	for _, variable := range p.spec.Env {
		add(corev1.Container{Env: []corev1.EnvVar{{Name: variable.Name, Value: variable.Value}}})
	}
	return corev1.PodTemplateSpec{Spec: spec}
}

// VerifySample judges the API server's answer to a dry run of Sample.
func (p *Planner) VerifySample(result rollout.DryRun) error {
	for _, volume := range p.spec.Volumes {
		if stored := result.Stored.Volume(volume.Name); stored == nil || !derives(volume, stored) {
			return errAltered
		}
	}
	for _, c := range p.Sample().Spec.Containers {
		if stored := result.Stored.Container(c.Name); stored == nil || len(c.VolumeMounts) > 0 && !has(stored.Mounts, c.VolumeMounts[0]) {
			return errAltered
		}
	}
	return checkPodSecurity(p.spec.Volumes, result)
}
