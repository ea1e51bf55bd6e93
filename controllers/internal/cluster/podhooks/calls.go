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

// maxOutput is how much a command may print. All of it is dropped.
const maxOutput = 1 << 20

var errTooMuchOutput = &hook.FailedError{How: "it printed more than 1 MiB"}

// request sends an HTTP hook through pods/proxy, and judges the reply by its status.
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

	if reply.StatusCode == http.StatusForbidden {
		if err := c.confirmRights(ctx, namespace, pod, call); err != nil {
			return err
		}
	}
	return judgeReply(reply)
}

// confirmRights is for a call that was answered with 403, which RBAC, admission and the pod may all say. It returns an
// error if the cause is a right that the manager lacks.
func (c *Client) confirmRights(ctx context.Context, namespace, pod string, call *hook.Hook) error {
	missing, err := c.missing(ctx, namespace, call, 0)
	if len(missing) > 0 {
		return apierrors.NewForbidden(corev1.Resource("pods"), pod, fmt.Errorf("the manager may not %s", missing[0]))
	}
	return err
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
	switch {
	case errors.Is(context.Cause(ctx), errTooMuchOutput):
		return errTooMuchOutput
	case err == nil:
		return nil
	case exited:
		return judgeExit(exit.Code)
	}
	refusal := refusalOf(err)
	if refusal == nil {
		return unreached("it could not be run; see whether kubectl exec can run it")
	}
	if apierrors.IsForbidden(refusal) {
		if err := c.confirmRights(ctx, namespace, pod, call); err != nil {
			return err
		}
	}
	return refusedByAPIServer(int(refusal.ErrStatus.Code), "pods/exec")
}

// refusalOf returns the Status with which the API server has refused to begin a command, or nil.
func refusalOf(err error) *apierrors.StatusError {
	failure, failed := errors.AsType[*httpstream.UpgradeFailureError](err)
	if !failed {
		return nil
	}
	status, _ := errors.AsType[*apierrors.StatusError](failure.Cause)
	return status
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
