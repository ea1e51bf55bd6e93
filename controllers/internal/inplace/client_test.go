package inplace_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	goruntime "runtime"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/inplace"
)

// server answers each request with one stream.
type server struct {
	mediaType string
	stream    bytes.Buffer
	asked     string
}

// serving encodes events with the API server's own encoders.
func serving(g Gomega, mediaType string, events ...watch.Event) *server {
	s := &server{mediaType: mediaType}
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	frames := streaming.NewEncoder(info.StreamSerializer.NewFrameWriter(&s.stream), info.StreamSerializer)
	encoder := restwatch.NewEncoder(frames, scheme.Codecs.WithoutConversion().EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion))
	for _, event := range events {
		g.Expect(encoder.Encode(&event)).To(Succeed())
	}
	return s
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	s.asked = request.URL.RequestURI()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {s.mediaType}}, Body: io.NopCloser(&s.stream)}, nil
}

// watch returns only at the end of the stream, so an object that still used the stream's buffer would be spoiled.
func (s *server) watch(ctx context.Context, g Gomega, list client.ObjectList, options ...client.ListOption) (events []watch.Event) {
	c, err := inplace.Wrap(nil, &rest.Config{Host: "cluster.invalid"}, &http.Client{Transport: s})
	g.Expect(err).NotTo(HaveOccurred())
	watcher, err := c.Watch(ctx, list, options...)
	g.Expect(err).NotTo(HaveOccurred())
	for event := range watcher.ResultChan() {
		events = append(events, event)
	}
	return events
}

var anyEvent = rapid.Custom(func(t *rapid.T) watch.Event {
	value := rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(t, "bytes"), rapid.IntRange(1, 2000).Draw(t, "times"))
	})
	data := rapid.MapOfN(rapid.StringMatching("[a-z]+"), value, 0, 4).Draw(t, "data")
	meta := metav1.ObjectMeta{Name: rapid.String().Draw(t, "name"), ManagedFields: []metav1.ManagedFieldsEntry{
		{FieldsV1: metav1.NewFieldsV1(`{"f:` + rapid.StringMatching("[a-z]+").Draw(t, "field") + `":{}}`)},
	}}
	return rapid.SampledFrom([]watch.Event{
		{Type: watch.Added, Object: &corev1.Secret{ObjectMeta: meta, Data: data}},
		{Type: watch.Deleted, Object: &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"name": meta.Name}, BinaryData: data}},
		{Type: watch.Bookmark, Object: &corev1.Secret{}},
		{Type: watch.Error, Object: &apierrors.NewResourceExpired(meta.Name).ErrStatus},
	}).Draw(t, "event")
})

func TestEveryEventArrivesAsItWasSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		sent := rapid.SliceOfN(anyEvent, 1, 8).Draw(t, "events")
		mediaType := rapid.SampledFrom([]string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON}).Draw(t, "encoding")
		received := serving(g, mediaType, sent...).watch(t.Context(), g, &corev1.SecretList{})
		g.Expect(equality.Semantic.DeepEqual(received, sent)).To(BeTrue(), "received %v", received)
	})
}

func TestADamagedObjectEndsTheWatchWithAnError(t *testing.T) {
	for name, damage := range map[string][2]string{
		"magic": {"k8s\x00", "k9s\x00"}, "kind": {"Secret", "Sacred"}, "envelope": {"\x06Secret", "\x7fSecret"}, "object": {"\x03web", "\x7fweb"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			s := serving(g, runtime.ContentTypeProtobuf, watch.Event{Type: watch.Added, Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "web"}}})
			s.stream = *bytes.NewBuffer(bytes.Replace(s.stream.Bytes(), []byte(damage[0]), []byte(damage[1]), 1))
			g.Expect(s.watch(t.Context(), g, &corev1.SecretList{})).To(HaveExactElements(HaveField("Type", watch.Error)))
		})
	}
}

func TestTheRequestIsTheOneAskedFor(t *testing.T) {
	g := NewWithT(t)
	s := serving(g, runtime.ContentTypeProtobuf)
	s.watch(t.Context(), g, &corev1.SecretList{})
	g.Expect(s.asked).To(Equal("/api/v1/secrets?watch=true"))
	s.watch(t.Context(), g, &corev1.ConfigMapList{},
		&client.ListOptions{Namespace: "shop", Raw: &metav1.ListOptions{ResourceVersion: "7", SendInitialEvents: new(true)}})
	g.Expect(s.asked).To(Equal("/api/v1/namespaces/shop/configmaps?resourceVersion=7&sendInitialEvents=true&watch=true"))
}

func TestASecretIsCopiedOnce(t *testing.T) {
	const count, size = 50, 256 << 10
	g := NewWithT(t)
	event := watch.Event{Type: watch.Added, Object: &corev1.Secret{Data: map[string][]byte{"key": make([]byte, size)}}}
	s := serving(g, runtime.ContentTypeProtobuf, slices.Repeat([]watch.Event{event}, count)...)
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	g.Expect(s.watch(t.Context(), g, &corev1.SecretList{})).To(HaveLen(count))
	goruntime.ReadMemStats(&after)
	g.Expect(float64(after.TotalAlloc-before.TotalAlloc) / (count * size)).To(BeNumerically("<", 1.5))
}
