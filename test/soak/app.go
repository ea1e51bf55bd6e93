package main

import (
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/test/internal/nodesim"
)

const (
	// identityLabel tells an app's pods from those of the workload that had its name before.
	identityLabel = "identity"
	secretPath    = "/etc/secret"
)

// app is a workload as its owner declares it, with the config that its pods should have.
type app struct {
	namespace, name, kind string
	incarnation, image    int
	replicas              int32
	// patched says which VolumePatches its labels ask for.
	patched map[string]bool

	// The values of its ConfigMap, its Secret, and a ConfigMap that is optional and absent while this is "".
	config, secret, optional string
	shared                   *sharedSecret

	// wear counts what brings a back-off nearer.
	wear int
	this round
}

// round is what has been done to an app since the last check.
type round struct {
	changes, volumeChanges int
	replaced, toggled      bool
}

// sharedSecret is used by several apps.
type sharedSecret struct {
	name, value string
	users       []*app
}

func (a *app) String() string { return a.namespace + "/" + a.name }

func (a *app) identity() string { return fmt.Sprint(a.name, ".", a.incarnation) }

func (a *app) meta(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.namespace, Name: a.name + suffix}
}

func (a *app) changed() { a.this.changes, a.wear = a.this.changes+1, a.wear+1 }

func (a *app) imageName() string { return fmt.Sprint("registry.example.com/app:", a.image) }

func (a *app) wantedPods() int {
	if a.kind == "DaemonSet" {
		return nodesim.NodeCount
	}
	return int(a.replicas)
}

func (a *app) configMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: a.meta(""), Data: map[string]string{"value": a.config}}
}

func (a *app) ownSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: a.meta(""), StringData: map[string]string{"value": a.secret}}
}

func (a *app) optionalMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: a.meta("-optional"), Data: map[string]string{"OPTIONAL": a.optional}}
}

func (a *app) sharedSecret() *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace, Name: a.shared.name},
		StringData: map[string]string{"SHARED": a.shared.value},
	}
}

// stale says how a pod's config differs from the present one, or is empty.
func (a *app) stale(started nodesim.Started) string {
	has := [...]string{started.Env["CONFIG"], started.Files[secretPath+"/value"], started.Env["OPTIONAL"], started.Env["SHARED"]}
	if wants := [...]string{a.config, a.secret, a.optional, a.shared.value}; has != wants {
		return fmt.Sprintf("its ConfigMap, Secret, optional and shared values are %q, not %q", has, wants)
	}
	return ""
}

func (a *app) workload() client.Object {
	meta := a.meta("")
	meta.Labels = map[string]string{}
	for name, wanted := range a.patched {
		meta.Labels[name] = strconv.FormatBool(wanted)
	}
	template := a.template()
	replicas, selector := new(a.replicas), &metav1.LabelSelector{MatchLabels: template.Labels}
	switch a.kind {
	case "StatefulSet":
		return &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template}}
	case "DaemonSet":
		return &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	default:
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template}}
	}
}

func (a *app) template() corev1.PodTemplateSpec {
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{identityLabel: a.identity()}},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "app", Image: a.imageName(),
				Env: []corev1.EnvVar{{Name: "CONFIG", ValueFrom: &corev1.EnvVarSource{
					ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: named(a.name), Key: "value"},
				}}},
				EnvFrom: []corev1.EnvFromSource{
					{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named(a.optionalMap().Name), Optional: new(true)}},
					{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: named(a.shared.name)}},
				},
				VolumeMounts: []corev1.VolumeMount{{Name: "secret", MountPath: secretPath}},
			}},
			Volumes: []corev1.Volume{{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: a.name}}}},
		},
	}
}

func templateOf(workload runtime.Object) *corev1.PodTemplateSpec {
	switch w := workload.(type) {
	case *appsv1.StatefulSet:
		return &w.Spec.Template
	case *appsv1.DaemonSet:
		return &w.Spec.Template
	case *appsv1.Deployment:
		return &w.Spec.Template
	default:
		return &corev1.PodTemplateSpec{}
	}
}
