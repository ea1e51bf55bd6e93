package store

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Whoever can create Secrets can plant a backup or a value of a history, and the plugin would write it with its user's rights.
// So the manager signs what it stores. It publishes the public key in the status of policies, which those users cannot write.

// Signer signs for the manager. A nil one leaves documents unsigned.
type Signer ed25519.PrivateKey

// SignerOf derives the signing key from the digest key.
func SignerOf(digestKey []byte) Signer {
	seed, _ := hkdf.Key(sha256.New, digestKey, nil, "upkeep.dev/signature 1", ed25519.SeedSize) // Only a great length fails.
	return Signer(ed25519.NewKeyFromSeed(seed))
}

// PublicKey is status.signingKey.
func (s Signer) PublicKey() string {
	if s == nil {
		return ""
	}
	return base64.StdEncoding.EncodeToString(s[ed25519.SeedSize:])
}

// sign adds the signature to the first of a document's parts, which are in order.
func (s Signer) sign(namespace string, parts []*corev1.Secret) {
	if s != nil {
		signature := ed25519.Sign(ed25519.PrivateKey(s), statement(namespace, parts))
		parts[0].Annotations[v1alpha1.SignatureAnnotation] = base64.StdEncoding.EncodeToString(signature)
	}
}

// PublicKeys are those that a reader trusts.
type PublicKeys []string

// vouchFor reports whether one of the keys has signed a document's parts, which are in order.
func (keys PublicKeys) vouchFor(parts []*corev1.Secret) bool {
	signature, _ := base64.StdEncoding.DecodeString(parts[0].Annotations[v1alpha1.SignatureAnnotation])
	return slices.ContainsFunc(keys, func(text string) bool {
		key, _ := base64.StdEncoding.DecodeString(text)
		return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, statement(parts[0].Namespace, parts), signature)
	})
}

// statement is what is signed: the data, and whose it is. So a document that is copied to another namespace, source or PruneSet
// loses its signature.
func statement(namespace string, parts []*corev1.Secret) []byte {
	first, data := parts[0], sha256.New()
	for _, part := range parts {
		data.Write(part.Data[dataKey])
	}
	return fmt.Appendf(nil, "%q %q %q %q %x",
		first.Type, namespace, first.Labels[v1alpha1.HistoryLabel], first.Annotations[v1alpha1.BackupOfAnnotation], data.Sum(nil))
}
