package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=create;delete;list;watch

// ofType selects backups by their type, which unlike a label cannot be put on another's Secret.
func ofType() fields.Selector { return fields.OneTermEqualSelector("type", v1alpha1.BackupSecretType) }

// WriteBackup stores a backup, and returns the names of its Secrets. After an error, nothing in the backup may be deleted.
func WriteBackup(ctx context.Context, secrets corev1client.SecretInterface, b *Backup) (names []string, err error) {
	parts, err := b.pack()
	if err != nil {
		return nil, err
	}
	return createParts(ctx, secrets, parts)
}

// ReadBackups returns a PruneSet's backups, newest first, and what is wrong with each that cannot be read.
func ReadBackups(ctx context.Context, secrets corev1client.SecretInterface, pruneSet string,
) (backups []*Backup, damaged []error, err error) {
	list, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.BackupLabel, FieldSelector: ofType().String()})
	if err != nil {
		return nil, nil, fmt.Errorf("listing backups: %w", err)
	}
	parts := map[string][]*corev1.Secret{}
	for i := range list.Items {
		if secret := &list.Items[i]; secret.Annotations[v1alpha1.BackupOfAnnotation] == pruneSet {
			id := secret.Labels[v1alpha1.BackupLabel]
			parts[id] = append(parts[id], secret)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(parts)) {
		if b, err := unpack(parts[id]); err != nil {
			damaged = append(damaged, fmt.Errorf("backup %s: %w", id, err))
		} else {
			backups = append(backups, b)
		}
	}
	slices.SortStableFunc(backups, func(a, b *Backup) int { return b.Taken.Compare(a.Taken) })
	return backups, damaged, nil
}
