package podhooks

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"upkeep.dev/upkeep/controllers/internal/model/hook"
)

// This file says what an answer means. A failure counts against the config only if the application may have read the files
// and rejected them. Any other is Unreached: it would have been the same on the old value.
//
// What a pod answers may quote its config. So a failure is told in words from this file, with a status or an exit code.
// They are stored in an annotation on the pod, which has room for about 250 bytes of them.

func unreached(how string) *hook.FailedError { return &hook.FailedError{How: how, Unreached: true} }

// refusedByAPIServer is for a call that the API server has answered with a Status. Its words are left out, since a pod
// could pass its own off as such.
func refusedByAPIServer(code int, subresource string) *hook.FailedError {
	return unreached(fmt.Sprintf("the API server answered %d in the pod's place; look for an admission policy or webhook that refuses %s",
		code, subresource))
}

// judgeReply returns nil for an HTTP hook that has succeeded.
func judgeReply(reply *http.Response) error {
	code := reply.StatusCode
	status := fmt.Sprintf("HTTP status %d", code)
	switch {
	case code >= http.StatusOK && code < http.StatusMultipleChoices:
		return nil
	case code < http.StatusBadRequest:
		return unreached(status + ", a redirect, which is not followed; set spec.reload.http to the path and scheme that it leads to")
	case code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout:
		return unreached(status + ", which is also the answer if nothing listens on the port, or a NetworkPolicy keeps the API server out")
	case isKubernetesStatus(reply):
		return refusedByAPIServer(code, "pods/proxy")
	}
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return unreached(status + ", so the pod does not let the call in; allow it without credentials, or use spec.reload.exec")
	case http.StatusNotFound:
		return unreached(status + ", so the pod has no such path; correct spec.reload.http.path or port")
	case http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return unreached(status + ", so the pod does not take that method there; correct spec.reload.http.method or path")
	case http.StatusTooManyRequests:
		return unreached(status + ", so the API server or the pod has too many requests; it passes once a call gets through")
	}
	return &hook.FailedError{How: status}
}

// isKubernetesStatus reports whether a reply begins as the API server's own errors do. That is the only way to tell them
// from a pod's, since an admission webhook may choose any code. It reads a few bytes at most.
func isKubernetesStatus(reply *http.Response) bool {
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "application/json") {
		return false
	}
	const enough = 64
	body := json.NewDecoder(io.LimitReader(reply.Body, enough))
	for _, want := range []json.Token{json.Delim('{'), "kind", "Status"} {
		if token, err := body.Token(); err != nil || token != want {
			return false
		}
	}
	return true
}

// judgeExit is for a command that has ended with a code other than 0.
func judgeExit(code int) *hook.FailedError {
	// Shells and container runtimes give these.
	const notExecutable, notFound = 126, 127
	exit := fmt.Sprintf("exit code %d", code)
	switch code {
	case notExecutable:
		return unreached(exit + ", so the program cannot be executed; correct spec.reload.exec.command, or the file's mode")
	case notFound:
		return unreached(exit + ", so the container has no such program; correct spec.reload.exec.command or container")
	}
	return &hook.FailedError{How: exit}
}
