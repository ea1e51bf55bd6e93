// Package podhooks reaches running pods through the API server, to reload them in place. A pod may hang, so its requests
// have a client and a bound of their own.
package podhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// The rights on pods/proxy and pods/exec are in config/in-place, since they are not for every install.
// +kubebuilder:rbac:groups="",resources=pods,verbs=patch

const (
	// deadline bounds one call, and one write.
	deadline = 10 * time.Second
	// maxRequests bounds those in flight for the whole manager.
	maxRequests = 256
)

// Client implements engine.Reloader.
type Client struct {
	config    *rest.Config
	http      *http.Client
	clientset kubernetes.Interface
	requests  *semaphore.Weighted
	// reviews has the API server's last answer to each question of rights.go.
	reviews sync.Map
}

// New makes no request.
func New(config *rest.Config) (*Client, error) {
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// A redirect is the pod's word, and would be followed with the manager's credentials.
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	clientset, err := kubernetes.NewForConfigAndClient(config, client)
	return &Client{config: config, http: client, clientset: clientset, requests: semaphore.NewWeighted(maxRequests)}, err
}

// bounded runs a request once there is room for it. Its deadline counts from then.
func (c *Client) bounded(ctx context.Context, request func(context.Context) error) error {
	if err := c.requests.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.requests.Release(1)
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	return request(ctx)
}

// Call calls the hook of one pod.
func (c *Client) Call(ctx context.Context, namespace, pod string, call *hook.Hook) error {
	send := c.request
	if call.Exec() {
		send = c.exec
	}
	return c.bounded(ctx, func(ctx context.Context) error {
		end, _ := ctx.Deadline()
		switch err := send(ctx, namespace, pod, call); {
		case apierrors.IsForbidden(err):
			c.reviews.Clear()
			return fmt.Errorf("calling pod %s: %w", pod, err)
		case err != nil && !time.Now().Before(end): // A connection's deadline may pass before its context's.
			return unreached("no answer within " + deadline.String())
		default:
			return err
		}
	})
}

// Annotate writes a pod's progress.
func (c *Client) Annotate(ctx context.Context, namespace, pod string, uid types.UID, progress *workload.ReloadProgress) error {
	// The API server refuses a UID that is not the pod's, as an attempt to change it.
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: uid, Annotations: map[string]string{v1alpha1.ReloadProgressAnnotation: progress.String()},
	}})
	if err != nil {
		return err
	}
	return c.bounded(ctx, func(ctx context.Context) error {
		written, err := c.clientset.CoreV1().Pods(namespace).
			Patch(ctx, pod, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: v1alpha1.FieldManager})
		cause, invalid := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
		switch {
		case apierrors.IsNotFound(err), invalid && cause.Field == "metadata.uid":
			return nil
		case err != nil:
			return fmt.Errorf("annotating pod %s: %w", pod, err)
		case written.Annotations[v1alpha1.ReloadProgressAnnotation] != progress.String():
			return apierrors.NewBadRequest("the API server did not store the annotation of pod " + pod + "; look for a mutating webhook")
		}
		return nil
	})
}
