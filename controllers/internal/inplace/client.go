// Package inplace watches ConfigMaps and Secrets with a third of client-go's garbage.
//
// A watch event is an object in two envelopes, and client-go copies the object out of each. In a burst of large
// objects those copies outrun the garbage collector, and peak memory would follow the objects' size.
package inplace

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Wrap returns a client that differs from c only in how it decodes those watches. config and httpClient are c's own.
func Wrap(c client.WithWatch, config *rest.Config, httpClient *http.Client) (client.WithWatch, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("finding the API server: %w", err)
	}
	version := corev1.SchemeGroupVersion
	core, err := rest.NewRESTClient(server, rest.DefaultVersionedAPIPath("/api", version), rest.ClientContentConfig{
		GroupVersion: version, ContentType: runtime.ContentTypeProtobuf,
		Negotiator: negotiator{runtime.NewClientNegotiator(scheme.Codecs.WithoutConversion(), version)},
	}, nil, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating a client for watches: %w", err)
	}
	return &wrapped{WithWatch: c, core: core}, nil
}

type wrapped struct {
	client.WithWatch
	core rest.Interface
}

func (w *wrapped) Watch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
	var resource string
	switch list.(type) {
	case *corev1.ConfigMapList:
		resource = "configmaps"
	case *corev1.SecretList:
		resource = "secrets"
	default:
		return w.WithWatch.Watch(ctx, list, opts...)
	}
	options := new(client.ListOptions).ApplyOptions(opts)
	query := *options.AsListOptions()
	query.Watch = true
	return w.core.Get().Namespace(options.Namespace).Resource(resource).VersionedParams(&query, metav1.ParameterCodec).Watch(ctx)
}
