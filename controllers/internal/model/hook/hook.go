// Package hook describes the call that tells a running pod of its new files: a request, or a command.
package hook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Hook is a policy's spec.reload.http or spec.reload.exec. It is the second if it has a Command.
type Hook struct {
	Method, Scheme string
	Port           intstr.IntOrString
	// Target is the request's path and query.
	Target *url.URL

	Command   []string
	Container string
}

// Compile returns nil if the spec, which may be nil, has no hook.
func Compile(spec *v1alpha1.Reload) (*Hook, error) {
	switch {
	case spec == nil || spec.HTTP == nil && spec.Exec == nil:
		return nil, nil
	case spec.HTTP == nil:
		return &Hook{Command: spec.Exec.Command, Container: spec.Exec.Container}, nil
	}
	// The schema refuses these too. The path follows the pod's own in a request that has the manager's rights, so nothing
	// else may be all that keeps it from leading elsewhere.
	target, err := url.ParseRequestURI(cmp.Or(spec.HTTP.Path, "/"))
	if err != nil || target.IsAbs() || !strings.HasPrefix(target.Path, "/") || strings.Contains(target.Path, "..") {
		return nil, errors.New("spec.reload.http.path: must begin with /, and not contain '..'")
	}
	return &Hook{
		Method: cmp.Or(spec.HTTP.Method, http.MethodPost), Scheme: strings.ToLower(cmp.Or(spec.HTTP.Scheme, "HTTP")),
		Port: spec.HTTP.Port, Target: target,
	}, nil
}

// Exec reports whether the hook is a command.
func (h *Hook) Exec() bool { return len(h.Command) > 0 }

// String names the hook in a message. It leaves out a query and a command's arguments, which may hold a token.
func (h *Hook) String() string {
	if h.Exec() {
		return fmt.Sprintf("the command %.64q", h.Command[0])
	}
	return fmt.Sprintf("%s %.64s on port %s", h.Method, h.Target.EscapedPath(), h.Port.String())
}

// For returns the hook with one pod's port number and container. If the pod lacks either, the outcome has a reason.
func (h *Hook) For(pod *workload.Pod) (*Hook, outcome.Outcome) {
	resolved := *h
	switch {
	case h.Exec():
		at := slices.IndexFunc(pod.Containers, func(name string) bool { return h.Container == "" || name == h.Container })
		if at < 0 {
			return nil, outcome.Stalled.Becausef(v1alpha1.ReasonContainerNotFound,
				"pod %s has no container %q, so it cannot be reloaded; set spec.reload.exec.container to one of %s",
				pod.Name, h.Container, outcome.Enumerate(pod.Containers))
		}
		resolved.Container = pod.Containers[at]
	case h.Port.Type == intstr.String:
		at := slices.IndexFunc(pod.Ports, func(port workload.Port) bool { return port.Name == h.Port.StrVal })
		if at < 0 {
			return nil, outcome.Stalled.Becausef(v1alpha1.ReasonPortNotFound,
				"pod %s has no TCP port named %q, so it cannot be reloaded; set spec.reload.http.port to a number, or to a name that it has",
				pod.Name, h.Port.StrVal)
		}
		resolved.Port = intstr.FromInt32(pod.Ports[at].Number)
	}
	return &resolved, outcome.Outcome{}
}

// Misfit has a reason if one of the pods lacks what the hook names. The hook may be nil.
func (h *Hook) Misfit(pods []workload.Pod) outcome.Outcome {
	for i := 0; h != nil && i < len(pods); i++ {
		if _, lacks := h.For(&pods[i]); lacks.Reason != "" && !pods[i].Terminating {
			return lacks
		}
	}
	return outcome.Outcome{}
}

// FailedError is a call that was allowed, and did not succeed.
type FailedError struct {
	// How never holds anything that the pod wrote.
	How string
	// Unreached means that the network, the node or the policy may be to blame as well as the application.
	Unreached bool
}

func (e *FailedError) Error() string { return e.How }

// Right is a verb on pods, or on one of their subresources.
type Right struct{ Verb, Subresource string }

func (r Right) String() string { return r.Verb + " " + strings.TrimSuffix("pods/"+r.Subresource, "/") }

// Rights returns what it takes to reload pods with a hook, which may be nil.
func (h *Hook) Rights() []Right {
	rights := []Right{{Verb: "patch"}}
	switch {
	case h == nil:
		return rights
	case h.Exec():
		// A WebSocket begins with a GET. Since Kubernetes 1.35 it needs create as well.
		return append(rights, Right{"get", "exec"}, Right{"create", "exec"})
	}
	verbs := map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodGet: "get"}
	return append(rights, Right{verbs[h.Method], "proxy"})
}
