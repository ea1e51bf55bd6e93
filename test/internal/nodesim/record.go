package nodesim

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/gob"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The record is compressed gob: values may be binary, and annotations are limited in size.
const recordAnnotation = "nodesim.upkeep.dev/started-with"

// Config is what a process finds when it starts.
type Config struct {
	// Env holds the environment, from env and envFrom.
	Env map[string]string
	// Files holds the content of ConfigMap, Secret and projected volumes by absolute path.
	Files map[string]string
	// Mounts holds each mounted volume's name by its cleaned mount path.
	Mounts map[string]string
}

// Started is what a pod started with. It changes only when its containers restart, and not for files that a kubelet would refresh.
type Started struct {
	// Config is that of all containers together. Where they differ, the last regular container wins.
	Config
	// Containers holds each container's own, init containers included.
	Containers map[string]Config
	// Broken means that the pod will never become ready.
	Broken bool
	// Crash is Crashes or CrashesLate if its containers will exit, or else empty.
	Crash string
}

// StartedWith returns what the pod started with, and false if it has not started.
func StartedWith(pod *corev1.Pod) (Started, bool) {
	var started Started
	record, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(pod.Annotations[recordAnnotation])))
	if err == nil {
		err = gob.NewDecoder(record).Decode(&started)
	}
	return started, err == nil
}

func (s Started) record(pod *corev1.Pod) error {
	var record bytes.Buffer
	compressor := gzip.NewWriter(&record)
	if err := errors.Join(gob.NewEncoder(compressor).Encode(s), compressor.Close()); err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, recordAnnotation, base64.StdEncoding.EncodeToString(record.Bytes()))
	return nil
}

func newConfig() Config {
	return Config{Env: map[string]string{}, Files: map[string]string{}, Mounts: map[string]string{}}
}
