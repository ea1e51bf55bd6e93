package refs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Consumed returns the objects whose data some container sees, each once, from uses that are sorted.
func Consumed(uses []Use) (objects []Object) {
	for _, use := range uses {
		if use.Via != Named {
			objects = append(objects, use.Object)
		}
	}
	return slices.Compact(objects)
}

// Rename gives another name to some ConfigMaps and Secrets, wherever their data can reach a container. Pull secrets and the
// credentials of storage drivers keep theirs: the kubelet reads those, and no restart follows their changes.
func Rename(spec *corev1.PodSpec, names map[Object]string) {
	rename := func(kind Kind, name *string) {
		if other, renamed := names[Object{kind, *name}]; renamed {
			*name = other
		}
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			renameInEnvironment(&containers[i], rename)
		}
	}
	for _, volume := range spec.Volumes {
		if v := volume.ConfigMap; v != nil {
			rename(ConfigMap, &v.Name)
		}
		if v := volume.Secret; v != nil {
			rename(Secret, &v.SecretName)
		}
		for _, projection := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if p := projection.ConfigMap; p != nil {
				rename(ConfigMap, &p.Name)
			}
			if p := projection.Secret; p != nil {
				rename(Secret, &p.Name)
			}
		}
	}
}

func renameInEnvironment(container *corev1.Container, rename func(Kind, *string)) {
	for _, from := range container.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			rename(ConfigMap, &ref.Name)
		}
		if ref := from.SecretRef; ref != nil {
			rename(Secret, &ref.Name)
		}
	}
	for _, env := range container.Env {
		from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
		if ref := from.ConfigMapKeyRef; ref != nil {
			rename(ConfigMap, &ref.Name)
		}
		if ref := from.SecretKeyRef; ref != nil {
			rename(Secret, &ref.Name)
		}
	}
}
