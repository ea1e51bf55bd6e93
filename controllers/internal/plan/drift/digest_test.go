package drift

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/controllers/internal/model/config"
)

func TestDigestsAreUnambiguousAndKeyed(t *testing.T) {
	digest := func(key, namespace, input string, data map[string]string) string {
		return DigestKey(key).digest(namespace, input, config.Of(&corev1.ConfigMap{Data: data}, time.Time{}).Keys, true)
	}
	plain := map[string]string{"a": "bc"}
	seen := map[string]string{}
	for name, value := range map[string]string{
		"plain":              digest("key", "ns", "Secret/s/*", plain),
		"another key":        digest("yek", "ns", "Secret/s/*", plain),
		"another namespace":  digest("key", "n", "Secret/s/*", plain),
		"another source":     digest("key", "ns", "Secret/t/*", plain),
		"a shifted name":     digest("key", "nsS", "ecret/s/*", plain),
		"a shifted value":    digest("key", "ns", "Secret/s/*", map[string]string{"ab": "c"}),
		"an empty value too": digest("key", "ns", "Secret/s/*", map[string]string{"a": "bc", "d": ""}),
		"nothing":            digest("key", "ns", "Secret/s/*", nil),
	} {
		NewWithT(t).Expect(seen).NotTo(HaveKey(value), name)
		seen[value] = name
	}
}
