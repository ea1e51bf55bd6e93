package podhooks_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/podhooks"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

const password = "hunter2"

// server stands in for the API server, and the pod behind it.
type server struct {
	*podhooks.Client
	allowed bool

	mu       sync.Mutex
	requests []*http.Request
}

func newServer(t *testing.T, pod http.HandlerFunc) *server {
	s := &server{allowed: true}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews") {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: s.allowed}})
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, r)
		s.mu.Unlock()
		pod(w, r)
	}))
	t.Cleanup(listener.Close)
	var err error
	s.Client, err = podhooks.New(&rest.Config{Host: listener.URL})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return s
}

func (s *server) call(ctx context.Context, spec v1alpha1.Reload) error {
	call, err := hook.Compile(&spec)
	if err != nil {
		return err
	}
	return s.Call(ctx, "shop", "web-1", call)
}

func post(path string) v1alpha1.Reload {
	return v1alpha1.Reload{HTTP: &v1alpha1.HTTPHook{Port: intstr.FromInt32(9090), Path: path}}
}

var run = v1alpha1.Reload{Exec: &v1alpha1.ExecHook{Container: "main", Command: []string{"tell", "a b; $(c)&d=e"}}}

// fitsOnAPod reports whether a pod's progress, with a failure and all else at its longest, stays within what is read of it.
func fitsOnAPod(failure *hook.FailedError) bool {
	now := time.Now().UnixMilli()
	progress := workload.ReloadProgress{
		ID: now, Repeat: true, Refreshed: now, Called: now, Serving: true, Restarts: math.MaxInt32, Unsettled: true,
		Failures: math.MaxInt32, Failed: now, Error: failure.How, Unreached: true,
	}
	return len(progress.String()) <= 512
}

func failure(how string, unreached bool) OmegaMatcher {
	return And(HaveField("Unreached", unreached), MatchError(HavePrefix(how)), Not(MatchError(ContainSubstring(password))), Satisfy(fitsOnAPod))
}

func failed(how string) OmegaMatcher { return failure(how, false) }

func unreached(how string) OmegaMatcher { return failure(how, true) }

func TestThePathArrivesAsItWasWritten(t *testing.T) {
	for _, path := range []string{"/", "/-/reload", "/admin/", "/a%2Fb?x=1&y=%20"} {
		g, s := NewWithT(t), newServer(t, func(http.ResponseWriter, *http.Request) {})
		g.Expect(s.call(t.Context(), post(path))).To(Succeed())
		g.Expect(s.requests).To(ConsistOf(And(
			HaveField("Method", "POST"), HaveField("RequestURI", "/api/v1/namespaces/shop/pods/http:web-1:9090/proxy"+path))))
	}
}

func TestOnlyTheStatusOfAReplyCounts(t *testing.T) {
	for status, want := range map[int]OmegaMatcher{
		200: Succeed(), 202: Succeed(), 400: failed("HTTP status 400"), 422: failed("HTTP status 422"), 500: failed("HTTP status 500"),
		307: unreached("HTTP status 307, a redirect"), 401: unreached("HTTP status 401"), 403: unreached("HTTP status 403"),
		404: unreached("HTTP status 404"), 405: unreached("HTTP status 405"), 429: unreached("HTTP status 429"),
		501: unreached("HTTP status 501"), 503: unreached("HTTP status 503, which is also"),
	} {
		g, s := NewWithT(t), newServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/api/v1/secrets")
			w.Header().Set("Retry-After", "1")
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			for err := error(nil); err == nil; { // The body never ends.
				_, err = io.WriteString(w, password)
			}
		})
		g.Expect(s.call(t.Context(), post("/"))).To(want)
		g.Expect(s.requests).To(HaveLen(1))
	}
}

func TestARefusalByTheAPIServerSaysNothingOfTheConfig(t *testing.T) {
	for _, code := range []int{400, 403, 413, 422, 500} {
		for _, spec := range []v1alpha1.Reload{post("/"), run} {
			s := newServer(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(code)
				_, _ = fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","message":%q,"code":%d}`, strings.Repeat(password, 100), code)
			})
			NewWithT(t).Expect(s.call(t.Context(), spec)).To(unreached(fmt.Sprint("the API server answered ", code)))
		}
	}
}

func TestAnApplicationsOwnJSONCountsAgainstTheConfig(t *testing.T) {
	for _, body := range []string{`{"kind":"ParseError"}`, `{"error":"Status"}`, `["kind","Status"]`, ""} {
		s := newServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnprocessableEntity)
			_, _ = io.WriteString(w, body)
		})
		NewWithT(t).Expect(s.call(t.Context(), post("/"))).To(failed("HTTP status 422"), body)
	}
}

func TestARightThatIsTakenAwayIsNoFailureOfTheHook(t *testing.T) {
	for _, spec := range []v1alpha1.Reload{post("/"), run} {
		g, s := NewWithT(t), newServer(t, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"apiVersion":"v1","kind":"Status","reason":"Forbidden","code":403}`, http.StatusForbidden)
		})
		call, _ := hook.Compile(&spec)
		g.Expect(s.Missing(t.Context(), "shop", call)).To(BeEmpty())
		s.allowed = false
		g.Expect(s.Missing(t.Context(), "shop", call)).To(BeEmpty())
		g.Expect(s.call(t.Context(), spec)).To(MatchError(apierrors.IsForbidden, "Forbidden"))
		g.Expect(s.Missing(t.Context(), "shop", call)).To(Equal(call.Rights()))
	}
}

func TestACallThatHangsEnds(t *testing.T) {
	for _, spec := range []v1alpha1.Reload{post("/"), run} {
		s := newServer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		NewWithT(t).Expect(s.call(ctx, spec)).To(unreached("no answer within"))
		cancel()
	}
}

func TestOnlyTheExitCodeOfACommandCounts(t *testing.T) {
	const exited = `{"status":"Failure","reason":"NonZeroExitCode","details":{"causes":[{"reason":"ExitCode","message":"%d"}]}}`
	for _, c := range []struct {
		lines  int
		status string
		want   OmegaMatcher
	}{
		{1, `{"status":"Success"}`, Succeed()},
		{1, fmt.Sprintf(exited, 3), failed("exit code 3")},
		{1, fmt.Sprintf(exited, 126), unreached("exit code 126")},
		{1, fmt.Sprintf(exited, 127), unreached("exit code 127")},
		{0, `{"status":"Failure","message":"no such program as ` + password + `"}`, unreached("it could not be run")},
		{2000, `{"status":"Success"}`, failed("it printed more than 1 MiB")},
	} {
		g, s := NewWithT(t), newServer(t, func(w http.ResponseWriter, r *http.Request) {
			const stdout, status = 1, 3
			channels := []wsstream.ChannelType{wsstream.IgnoreChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.WriteChannel}
			conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{"v5.channel.k8s.io": {Binary: true, Channels: channels}})
			defer conn.Close()
			if _, streams, err := conn.Open(w, r); err == nil {
				for range c.lines {
					_, _ = fmt.Fprintf(streams[stdout], "%1000s\n", password)
				}
				_, _ = io.WriteString(streams[status], c.status)
			}
		})
		g.Expect(s.call(t.Context(), run)).To(c.want)
		g.Expect(s.requests[0].URL.Query()).To(And(HaveKeyWithValue("command", run.Exec.Command), HaveKeyWithValue("container", []string{"main"})))
	}
}
