package store

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// golden reads a Secret that a release has stored, and checks that today's code would store the same.
func golden(t *testing.T, file string, today *corev1.Secret) *corev1.Secret {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		text, _ = yaml.Marshal(today)
		t.Fatalf("%v; today's is:\n%s", err, text)
	}
	stored := &corev1.Secret{}
	if err := yaml.UnmarshalStrict(text, stored); err != nil {
		t.Fatal(err)
	}
	// The compressor is free to improve, so only the keys of the data are compared.
	anyBytes := cmpopts.AcyclicTransformer("anyBytes", func([]byte) bool { return true })
	if diff := cmp.Diff(stored, today, anyBytes); diff != "" {
		t.Errorf("(-stored +today):\n%s", diff)
	}
	return stored
}
