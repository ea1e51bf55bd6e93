package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;create

// The stored form of the digest key. A new form gets a new field.
const (
	DigestKeySecret = "upkeep-digest-key" //nolint:gosec // The Secret's name.
	keyField        = "v1"
	keySize         = 32
)

// DigestKey is the key with which the digests in reload records are made.
type DigestKey struct {
	Core corev1client.CoreV1Interface
	// Namespace is the manager's own.
	Namespace string

	mu     sync.Mutex
	key    []byte
	signer Signer
}

// Read returns the key that is stored.
func (k *DigestKey) Read(ctx context.Context) ([]byte, error) {
	secret, err := k.Core.Secrets(k.Namespace).Get(ctx, DigestKeySecret, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if len(secret.Data[keyField]) < keySize {
		return nil, fmt.Errorf("its field %q must hold at least %d bytes; restore it, or delete the Secret to have a new one made",
			keyField, keySize)
	}
	return secret.Data[keyField], nil
}

// Get reads the key once, and makes it if there is none.
func (k *DigestKey) Get(ctx context.Context) ([]byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.key != nil {
		return k.key, nil
	}
	key, err := k.Read(ctx)
	if apierrors.IsNotFound(err) {
		key = make([]byte, keySize)
		_, _ = rand.Read(key) // It never fails.
		if err = k.createWithNamespace(ctx, key); err == nil {
			key, err = k.Read(ctx) // Another manager may have been first.
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the digest key, Secret %s/%s: %w", k.Namespace, DigestKeySecret, err)
	}
	k.key, k.signer = key, SignerOf(key)
	return key, nil
}

// Signer returns the one that goes with the key. It is nil while the key cannot be had, which holds up no backup.
func (k *DigestKey) Signer(ctx context.Context) Signer {
	if _, err := k.Get(ctx); err != nil {
		return nil
	}
	return k.signer
}

// PutBack stores the key that Get has returned, if any, after its Secret was deleted. The next manager could otherwise
// read none of the records, and would drop each change that was pending.
func (k *DigestKey) PutBack(ctx context.Context) error {
	k.mu.Lock()
	key := k.key
	k.mu.Unlock()
	if key == nil {
		return nil
	}
	if err := k.create(ctx, key); err != nil {
		return fmt.Errorf("putting back the digest key, Secret %s/%s: %w", k.Namespace, DigestKeySecret, err)
	}
	log.FromContext(ctx).Info("The digest key was deleted, and has been put back")
	return nil
}

func (k *DigestKey) create(ctx context.Context, key []byte) error {
	_, err := k.Core.Secrets(k.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: DigestKeySecret, Annotations: map[string]string{v1alpha1.KeepMarker: "true"}},
		Immutable:  new(true),
		Data:       map[string][]byte{keyField: key},
	}, metav1.CreateOptions{FieldManager: v1alpha1.FieldManager})
	return client.IgnoreAlreadyExists(err)
}

// createWithNamespace is for a manager that runs outside the cluster, which can lack its namespace.
func (k *DigestKey) createWithNamespace(ctx context.Context, key []byte) error {
	if err := k.create(ctx, key); !apierrors.IsNotFound(err) {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: k.Namespace}}
	if _, err := k.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating its namespace: %w", err)
	}
	return k.create(ctx, key)
}
