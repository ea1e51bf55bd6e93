// Package store keeps Upkeep's own Secrets: the digest key, and the backups of what PruneSets delete.
//
// A backup is one gzipped JSON document, cut into as many parts as Secrets'
// size limit needs. The key under which a part is stored names the format.
package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"upkeep.dev/upkeep/api/v1alpha1"
)

const (
	dataKey = "v1.json.gz"
	// partBytes leaves room for metadata under the limit of 1 MiB.
	partBytes = 960 << 10
	// maxUnpackedBytes is far above any backup of ours.
	maxUnpackedBytes = 128 << 20
)

// Backup is the objects that a PruneSet was about to delete at one time.
type Backup struct {
	// ID and Expires are on the Secrets, where they can be read without unpacking.
	ID      string    `json:"-"`
	Expires time.Time `json:"-"`

	PruneSet string            `json:"pruneSet"`
	Taken    time.Time         `json:"taken"`
	Objects  []json.RawMessage `json:"objects"`
}

// NewBackup returns an empty backup.
func NewBackup(pruneSet string, now time.Time, lifetime time.Duration) *Backup {
	now = now.UTC()
	return &Backup{ID: now.Format("20060102-150405-") + rand.String(5), PruneSet: pruneSet, Taken: now, Expires: now.Add(lifetime)}
}

// Manifest returns an object without its status and the metadata that the server sets.
func Manifest(object *unstructured.Unstructured) json.RawMessage {
	object = object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "status")
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink",
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	manifest, _ := json.Marshal(object.Object) //nolint:errchkjson // It was decoded from JSON.
	return manifest
}

// pack returns the Secrets that hold the backup.
func (b *Backup) pack() ([]*corev1.Secret, error) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(b), packer.Close()); err != nil {
		return nil, fmt.Errorf("packing the backup: %w", err)
	}
	parts := slices.Collect(slices.Chunk(packed.Bytes(), partBytes))
	secrets := make([]*corev1.Secret, len(parts))
	for i, part := range parts {
		secrets[i] = &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name:   fmt.Sprintf("upkeep-backup-%s-%d", b.ID, i+1),
				Labels: map[string]string{v1alpha1.BackupLabel: b.ID, "app.kubernetes.io/managed-by": "upkeep"},
				Annotations: map[string]string{
					v1alpha1.BackupOfAnnotation:   b.PruneSet,
					v1alpha1.BackupPartAnnotation: partName(i, len(parts)),
					// Rounded up, so that a backup never lasts less than was asked.
					v1alpha1.BackupExpiresAnnotation: b.Expires.Add(time.Second - 1).UTC().Format(time.RFC3339),
				},
			},
			Type:      v1alpha1.BackupSecretType,
			Immutable: new(true),
			Data:      map[string][]byte{dataKey: part},
		}
	}
	return secrets, nil
}

func partName(index, count int) string { return fmt.Sprintf("%d/%d", index+1, count) }

// unpack reads a backup from all of its Secrets, in any order.
func unpack(secrets []*corev1.Secret) (*Backup, error) {
	var packed []byte
	for i := range secrets {
		at := slices.IndexFunc(secrets, func(s *corev1.Secret) bool {
			return s.Annotations[v1alpha1.BackupPartAnnotation] == partName(i, len(secrets))
		})
		if at < 0 {
			return nil, errors.New("a part of it is missing")
		}
		part, known := secrets[at].Data[dataKey]
		if !known {
			return nil, errors.New("its format is unknown to this version of Upkeep")
		}
		packed = append(packed, part...)
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("unpacking it: %w", err)
	}
	// Reading to the end is what checks the checksum.
	document, err := io.ReadAll(io.LimitReader(unpacker, maxUnpackedBytes))
	if err != nil {
		return nil, fmt.Errorf("unpacking it: %w", err)
	}
	b := &Backup{ID: secrets[0].Labels[v1alpha1.BackupLabel]}
	b.Expires, _ = Expiry(secrets[0])
	if err := json.Unmarshal(document, b); err != nil {
		return nil, fmt.Errorf("decoding it: %w", err)
	}
	return b, nil
}

// Expiry returns when a backup's Secret is to be deleted. One that does not say is kept.
func Expiry(secret metav1.Object) (time.Time, bool) {
	at, err := time.Parse(time.RFC3339, secret.GetAnnotations()[v1alpha1.BackupExpiresAnnotation])
	return at, err == nil
}
