package inplace

import (
	"bytes"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// negotiator replaces the decoders of protobuf streams.
//
// Each gives its envelope's payload the input itself as a buffer. Unmarshal reads forwards, so the payload moves down
// over bytes that have been read. The stream is done with its buffer by then, and the object takes its own copy.
type negotiator struct{ runtime.ClientNegotiator }

func (n negotiator) StreamDecoder(mediaType string, params map[string]string) (runtime.Decoder, runtime.Serializer, runtime.Framer, error) {
	objects, events, framer, err := n.ClientNegotiator.StreamDecoder(mediaType, params)
	if err != nil || mediaType != runtime.ContentTypeProtobuf {
		return objects, events, framer, err
	}
	return objectDecoder{}, eventDecoder{events}, framer, nil
}

type eventDecoder struct{ runtime.Serializer }

func (d eventDecoder) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	event, ok := into.(*metav1.WatchEvent)
	if !ok {
		return d.Serializer.Decode(data, defaults, into)
	}
	event.Object.Raw = data[:0]
	return event, defaults, event.Unmarshal(data)
}

// magic opens each object that Kubernetes encodes as protobuf.
var magic = []byte("k8s\x00")

var errNotProtobuf = errors.New("the object is not in Kubernetes' protobuf envelope")

type objectDecoder struct{}

type message interface {
	runtime.Object
	Unmarshal(data []byte) error
}

func (objectDecoder) Decode(data []byte, _ *schema.GroupVersionKind, _ runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	data, ok := bytes.CutPrefix(data, magic)
	if !ok {
		return nil, nil, errNotProtobuf
	}
	envelope := runtime.Unknown{Raw: data[:0]}
	if err := envelope.Unmarshal(data); err != nil {
		return nil, nil, fmt.Errorf("opening the object's envelope: %w", err)
	}
	kind := envelope.GroupVersionKind()
	blank, _ := scheme.Scheme.New(kind)
	object, known := blank.(message)
	if !known {
		return nil, &kind, fmt.Errorf("%q is not a built-in kind", kind)
	}
	return object, &kind, object.Unmarshal(envelope.Raw)
}
