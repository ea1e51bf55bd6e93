package podhooks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"upkeep.dev/upkeep/controllers/internal/model/hook"
)

// What a pod answers may quote its config. So a failure is told in words from this file, with a status or an exit code.

// maxOutput is how much a command may print. All of it is dropped.
const maxOutput = 1 << 20

var errTooMuchOutput = &hook.FailedError{How: "it printed more than 1 MiB"}

// request sends an HTTP hook through pods/proxy, and reads nothing of the reply but its status.
func (c *Client) request(ctx context.Context, namespace, pod string, call *hook.Hook) error {
	address := c.clientset.CoreV1().RESTClient().Verb(call.Method).Namespace(namespace).Resource("pods").
		Name(utilnet.JoinSchemeNamePort(call.Scheme, pod, call.Port.String())).SubResource("proxy").URL()
	address.RawQuery = ""
	// Joined as text, since joining paths would drop a trailing slash.
	request, err := http.NewRequestWithContext(ctx, call.Method, address.String()+call.Target.RequestURI(), http.NoBody)
	if err != nil {
		return err
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("calling pod %s: %w", pod, errors.Unwrap(err)) // Unwrapped, it does not quote the URL.
	}
	defer reply.Body.Close()

	failure := &hook.FailedError{How: fmt.Sprintf("HTTP status %d", reply.StatusCode)}
	switch code := reply.StatusCode; {
	case code >= http.StatusOK && code < http.StatusMultipleChoices:
		return nil
	case code < http.StatusBadRequest:
		failure.How += ", a redirect, which is not followed"
	case code == http.StatusForbidden:
		// The pod and the API server may both say so.
		if missing, err := c.missing(ctx, namespace, call, 0); err != nil {
			return err
		} else if len(missing) > 0 {
			return apierrors.NewForbidden(corev1.Resource("pods/proxy"), pod, errors.New("the manager lacks that right"))
		}
	case code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout:
		failure.How += ", which is also the answer if nothing listens on the port, or a NetworkPolicy keeps the API server out"
		failure.Unreached = true
	}
	return failure
}

// exec runs a command through pods/exec.
func (c *Client) exec(ctx context.Context, namespace, pod string, call *hook.Hook) error {
	options := &corev1.PodExecOptions{Container: call.Container, Command: call.Command, Stdout: true, Stderr: true}
	address := c.clientset.CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	output := &discard{stop: stop}
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: output, Stderr: output})

	exit, exited := errors.AsType[exec.CodeExitError](err)
	refusal, refused := errors.AsType[*httpstream.UpgradeFailureError](err)
	switch {
	case errors.Is(context.Cause(ctx), errTooMuchOutput):
		return errTooMuchOutput
	case err == nil:
		return nil
	case exited:
		return &hook.FailedError{How: fmt.Sprintf("exit code %d", exit.Code)}
	case refused && apierrors.IsForbidden(refusal.Cause):
		return refusal.Cause
	}
	return &hook.FailedError{How: "it could not be run; see whether kubectl exec can run it", Unreached: true}
}

// discard drops a command's output, and ends the call once there has been too much.
type discard struct {
	written atomic.Int64
	stop    context.CancelCauseFunc
}

func (d *discard) Write(output []byte) (int, error) {
	if d.written.Add(int64(len(output))) > maxOutput {
		d.stop(errTooMuchOutput)
	}
	return len(output), nil
}
