package nodesim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// missingError names something without which the pod cannot start.
type missingError string

func (e missingError) Error() string { return string(e) + " not found" }

// resolver reads a pod's configuration as a kubelet would. It carries on after a failure and keeps the first.
type resolver struct {
	get    func(name string, into client.Object) error
	pod    *corev1.Pod
	broken bool
	crash  string
	err    error
}

func resolve(ctx context.Context, reader client.Reader, pod *corev1.Pod) (Started, error) {
	r := resolver{pod: pod, get: func(name string, into client.Object) error {
		return reader.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, into)
	}}
	started := Started{Config: newConfig(), Containers: map[string]Config{}}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		config := r.container(container)
		started.Containers[container.Name] = config
		maps.Copy(started.Env, config.Env)
		maps.Copy(started.Files, config.Files)
		maps.Copy(started.Mounts, config.Mounts)
	}
	started.Broken, started.Crash = r.broken, r.crash
	return started, r.err
}

func (r *resolver) container(container corev1.Container) Config {
	config := newConfig()
	r.environment(container, config.Env)
	for _, mount := range container.VolumeMounts {
		// The service account's volume is in every pod, and would only be in the way of comparisons.
		if !strings.HasPrefix(mount.Name, "kube-api-access-") {
			r.mount(mount, config)
		}
	}
	image, _, _ := strings.Cut(container.Image, ":")
	values := slices.AppendSeq(slices.Collect(maps.Values(config.Env)), maps.Values(config.Files))
	r.broken = r.broken || image == Broken || slices.Contains(values, Broken)
	for _, crash := range []string{CrashesLate, Crashes} {
		if slices.Contains(values, crash) {
			r.crash = crash
		}
	}
	return config
}

func (r *resolver) environment(container corev1.Container, env map[string]string) {
	for _, from := range container.EnvFrom {
		var data map[string]string
		if ref := from.ConfigMapRef; ref != nil {
			data = r.configMap(ref.Name, ref.Optional).text
		} else if ref := from.SecretRef; ref != nil {
			data = r.secret(ref.Name, ref.Optional).text
		}
		for key, value := range data {
			env[from.Prefix+key] = value
		}
	}
	for _, variable := range container.Env {
		if value, ok := r.variable(variable, env); ok {
			env[variable.Name] = value
		}
	}
}

func (r *resolver) variable(variable corev1.EnvVar, env map[string]string) (string, bool) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return expand(variable.Value, env), true
	case from.ConfigMapKeyRef != nil:
		source := r.configMap(from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		return r.key(source, source.text, from.ConfigMapKeyRef.Key)
	case from.SecretKeyRef != nil:
		source := r.secret(from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		return r.key(source, source.text, from.SecretKeyRef.Key)
	case from.FieldRef != nil:
		fields := map[string]string{"metadata.name": r.pod.Name, "metadata.namespace": r.pod.Namespace}
		return fields[from.FieldRef.FieldPath], true
	default:
		return "", true
	}
}

var variableReference = regexp.MustCompile(`\$\([^)]+\)`)

func expand(text string, env map[string]string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		if value, ok := env[reference[2:len(reference)-1]]; ok {
			return value
		}
		return reference
	})
}

func (r *resolver) mount(mount corev1.VolumeMount, config Config) {
	config.Mounts[path.Clean(mount.MountPath)] = mount.Name
	i := slices.IndexFunc(r.pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
	subPath := path.Join("/", cmp.Or(mount.SubPath, expand(mount.SubPathExpr, config.Env)))
	for name, content := range r.volume(r.pod.Spec.Volumes[i]) {
		name = path.Join("/", name)
		if subPath == "/" || name == subPath || strings.HasPrefix(name, subPath+"/") {
			config.Files[path.Join(mount.MountPath, strings.TrimPrefix(name, subPath))] = content
		}
	}
}

// volume returns the volume's files by relative path.
func (r *resolver) volume(volume corev1.Volume) map[string]string {
	files := map[string]string{}
	switch {
	case volume.ConfigMap != nil:
		r.project(files, r.configMap(volume.ConfigMap.Name, volume.ConfigMap.Optional), volume.ConfigMap.Items)
	case volume.Secret != nil:
		r.project(files, r.secret(volume.Secret.SecretName, volume.Secret.Optional), volume.Secret.Items)
	case volume.Projected != nil:
		for _, part := range volume.Projected.Sources {
			if ref := part.ConfigMap; ref != nil {
				r.project(files, r.configMap(ref.Name, ref.Optional), ref.Items)
			} else if ref := part.Secret; ref != nil {
				r.project(files, r.secret(ref.Name, ref.Optional), ref.Items)
			}
		}
	case volume.PersistentVolumeClaim != nil:
		r.read("PersistentVolumeClaim", volume.PersistentVolumeClaim.ClaimName, nil, &corev1.PersistentVolumeClaim{})
	case volume.NFS != nil:
		r.broken = r.broken || volume.NFS.Server == UnreachableServer
	}
	return files
}

func (r *resolver) project(files map[string]string, source source, items []corev1.KeyToPath) {
	if len(items) == 0 {
		maps.Copy(files, source.all)
	}
	for _, item := range items {
		if content, ok := r.key(source, source.all, item.Key); ok {
			files[item.Path] = content
		}
	}
}

// source is a ConfigMap or a Secret.
type source struct {
	title    string
	optional bool
	// text is what variables can draw on. A ConfigMap's binaryData is only in all.
	text, all map[string]string
}

func (r *resolver) configMap(name string, optional *bool) source {
	var configMap corev1.ConfigMap
	s := r.read("ConfigMap", name, optional, &configMap)
	s.text, s.all = configMap.Data, asStrings(configMap.BinaryData)
	maps.Copy(s.all, s.text)
	return s
}

func (r *resolver) secret(name string, optional *bool) source {
	var secret corev1.Secret
	s := r.read("Secret", name, optional, &secret)
	s.all = asStrings(secret.Data)
	s.text = s.all
	return s
}

func (r *resolver) read(kind, name string, optional *bool, into client.Object) source {
	s := source{title: kind + " " + name, optional: ptr.Deref(optional, false)}
	if err := r.get(name, into); !apierrors.IsNotFound(err) {
		r.fail(err)
	} else if !s.optional {
		r.fail(missingError(s.title))
	}
	return s
}

func (r *resolver) key(source source, data map[string]string, key string) (string, bool) {
	value, ok := data[key]
	if !ok && !source.optional {
		r.fail(missingError(fmt.Sprintf("key %s of %s", key, source.title)))
	}
	return value, ok
}

func (r *resolver) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func asStrings(data map[string][]byte) map[string]string {
	converted := make(map[string]string, len(data))
	for key, value := range data {
		converted[key] = string(value)
	}
	return converted
}
