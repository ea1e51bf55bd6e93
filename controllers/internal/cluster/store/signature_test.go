package store

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
	"upkeep.dev/upkeep/controllers/internal/model/history"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// Signature 1, of the golden backup in the namespace shop. Every later release must make and take it.
const (
	goldenPublicKey = "RCbFzKoqFawsD1KbThfqRmoIakKHf+9DzEfCJ2LFUcI="
	goldenSignature = "nXBSqzsZmHRDGy8BFY41GPUYWx6AXscQ/Snrt/ZyK+xXFYClcXe3+btKUEB0LVPMsjlec/I648cE7wzBKrxdCg=="
)

func TestASignatureHoldsOnlyWhereItWasMade(t *testing.T) {
	g := NewWithT(t)
	today, _ := small(t).pack()
	signed, signer := golden(t, "testdata/v1.yaml", today[0]), SignerOf([]byte("0123456789abcdef0123456789abcdef"))
	signed.Namespace = "shop"
	signer.sign("shop", []*corev1.Secret{signed})
	g.Expect([]string{signer.PublicKey(), signed.Annotations[v1alpha1.SignatureAnnotation]}).To(HaveExactElements(goldenPublicKey, goldenSignature))

	keys := PublicKeys{"", "not a key", goldenPublicKey}
	g.Expect(keys.vouchFor([]*corev1.Secret{signed})).To(BeTrue())
	g.Expect(PublicKeys{SignerOf([]byte("another")).PublicKey()}.vouchFor([]*corev1.Secret{signed})).To(BeFalse())
	for name, edit := range map[string]func(*corev1.Secret){
		"namespace": func(s *corev1.Secret) { s.Namespace = "other" },
		"PruneSet":  func(s *corev1.Secret) { s.Annotations[v1alpha1.BackupOfAnnotation] = "other" },
		"source":    func(s *corev1.Secret) { s.Labels[v1alpha1.HistoryLabel] = "other" },
		"type":      func(s *corev1.Secret) { s.Type = v1alpha1.HistorySecretType },
		"data":      func(s *corev1.Secret) { s.Data[dataKey][20]++ },
	} {
		forged := signed.DeepCopy()
		edit(forged)
		g.Expect(keys.vouchFor([]*corev1.Secret{forged})).To(BeFalse(), name)
	}
}

func TestNoEntryIsLargerThanASourceCanBe(t *testing.T) {
	for size, loads := range map[int]bool{corev1.MaxSecretSize: true, corev1.MaxSecretSize + 1: false, 2 * corev1.MaxSecretSize: false} {
		g := NewWithT(t)
		h := History{Core: fake.NewClientset().CoreV1(), Source: refs.Object{Kind: refs.ConfigMap, Name: "web"}}
		data := history.Data{Text: map[string]string{"xml": strings.Repeat("<", size)}} // Each takes six bytes in JSON.
		g.Expect(h.Add(t.Context(), &history.Entry{Kind: refs.ConfigMap, Name: "web"}, data)).To(Succeed())
		log, err := h.Log(t.Context())
		g.Expect(err).NotTo(HaveOccurred())
		_, err = h.Load(t.Context(), log[0])
		if loads {
			g.Expect(err).NotTo(HaveOccurred())
		} else {
			g.Expect(err).To(MatchError(ContainSubstring("larger")))
		}
	}
}

func TestABackupPastItsLimitIsNotDecoded(t *testing.T) {
	b := small(t)
	b.Objects[0] = []byte("[" + strings.Repeat("{},", backupLimits.values) + "{}]")
	parts, _ := b.pack()
	_, _, err := unpack(parts, nil)
	NewWithT(t).Expect(err).To(MatchError(bounded.ErrLimit))
}

// FuzzUnpack checks that nothing but the manager's own document has its signature.
func FuzzUnpack(f *testing.F) {
	parts, _ := NewBackup("shop", taken, 0).pack()
	signer, original := SignerOf(nil), parts[0].Data[dataKey]
	signer.sign("", parts)
	f.Add(original, "1/1")
	f.Add(original[:len(original)/2], "1/2")
	f.Fuzz(func(t *testing.T, data []byte, number string) {
		part := parts[0].DeepCopy()
		part.Data[dataKey], part.Annotations[v1alpha1.BackupPartAnnotation] = data, number
		b, _, _ := unpack([]*corev1.Secret{part}, PublicKeys{signer.PublicKey()})
		if b.Signed != (string(data) == string(original) && number == "1/1") {
			t.Errorf("signed: %t", b.Signed)
		}
	})
}
