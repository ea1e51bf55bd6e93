package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"k8s.io/apimachinery/pkg/util/sets"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// witness passes the managers' requests to the API server, and judges the writes that succeed.
type witness struct {
	transport http.RoundTripper
	world     *world
	journal   *journal

	// overwrites counts rollbacks. racingFix, if set, is written just before the next.
	overwrites atomic.Int64
	racingFix  atomic.Pointer[corev1.ConfigMap]
	// frozen means that the manager has seen the freeze of paced and served.
	frozen atomic.Bool

	mu sync.Mutex
	// seen is what was done to each app in this round, by namespace/name.
	seen map[string]*tally
	// pinned has the workloads that were given other pins.
	pinned sets.Set[string]
}

// tally counts the ways in which a workload's pods are replaced.
type tally struct{ restarts, evictions, volumeWrites int }

func newWitness(config *rest.Config, w *world, j *journal) (*witness, error) {
	transport, err := rest.TransportFor(config)
	return &witness{transport: transport, world: w, journal: j, seen: map[string]*tally{}, pinned: sets.New[string]()}, err
}

func restarts(c *call) bool { return bytes.Contains(c.body, []byte(v1alpha1.RestartedAtAnnotation)) }

func changesVolumes(c *call) bool {
	return !c.URL.Query().Has("dryRun") && bytes.Contains(c.body, []byte(`"/spec/template/spec/`))
}

// object returns the namespace, resource and name in a call's path.
func (c *call) object() (namespace, resource, name string) {
	_, tail, _ := strings.Cut(c.URL.Path, "/namespaces/")
	parts := append(strings.Split(tail, "/"), "", "")
	return parts[0], parts[1], parts[2]
}

func (w *witness) forward(ctx context.Context, c *call) (*http.Response, error) {
	request := c.Clone(ctx)
	if len(c.body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(c.body))
	}
	if c.Method == http.MethodGet {
		return w.transport.RoundTrip(request)
	}
	// A write is seen to its end, even if the manager is killed meanwhile.
	request = request.WithContext(context.WithoutCancel(ctx))
	switch {
	case c.Method == http.MethodDelete:
		return w.delete(request, c)
	case c.is(http.MethodPatch, "/namespaces/"+blameless+"/configmaps/"):
		return w.overwriteGoodValue(request, c)
	case c.is(http.MethodPatch, "/namespaces/"+pinned+"/configmaps/"):
		w.journal.violate("%s: a pinned source is never written", c)
	case c.is(http.MethodPatch, "/configmaps/"):
		return w.overwrite(request)
	case c.is(http.MethodPost, "/proxy/"):
		return w.answerHook(c), nil
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices || c.URL.Query().Has("dryRun") {
		return response, err
	}
	namespace, _, name := c.object()
	switch {
	case c.is(http.MethodPost, "/eviction"):
		w.podRemoved(namespace, name)
	case c.is(http.MethodPatch, "/apis/apps/"):
		return response, w.patched(namespace+"/"+name, c, response)
	}
	return response, nil
}

func (w *witness) count(app, event string, field func(*tally) *int) {
	w.journal.add(actions, event, app)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen[app] == nil {
		w.seen[app] = &tally{}
	}
	*field(w.seen[app])++
}

// take returns the tallies, and begins new ones.
func (w *witness) take() map[string]*tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.seen
	w.seen = map[string]*tally{}
	return seen
}

// restartedIn names the workloads of a namespace that have been restarted in this round.
func (w *witness) restartedIn(namespace string) (apps []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for app, did := range w.seen {
		if path.Dir(app) == namespace && did.restarts > 0 {
			apps = append(apps, app)
		}
	}
	return apps
}

func (w *witness) podRemoved(namespace, pod string) {
	app, _, _ := strings.Cut(pod, "-")
	w.count(path.Join(namespace, app), "evicted a pod", func(t *tally) *int { return &t.evictions })
}

// patched checks the workload as the API server stored it, so that no state of our making goes unseen.
func (w *witness) patched(app string, c *call, response *http.Response) error {
	w.journal.logf("patch of %s by %s: %s", app, c.from.name, c.body)
	if restarts(c) {
		w.count(app, "restarted a workload", func(t *tally) *int { return &t.restarts })
	}
	if bytes.Contains(c.body, []byte(v1alpha1.PinsAnnotation)) {
		w.notePins(app)
	}
	if (restarts(c) || changesVolumes(c)) && (path.Dir(app) == served || path.Dir(app) == paced && w.frozen.Load()) {
		w.journal.violate("%s was rolled, though it is frozen or reloads in place", app)
	}
	if bytes.Contains(c.body, []byte("rolledBack")) && path.Dir(app) != pinned {
		w.journal.violate("a good patch was rolled back on %s", app)
	}
	if !changesVolumes(c) || path.Dir(app) == untidy {
		return nil
	}
	w.count(app, "changed a workload's volumes", func(t *tally) *int { return &t.volumeWrites })
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if err != nil {
		return err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	stored, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err == nil {
		_, err = layoutsOf(&templateOf(stored).Spec)
	}
	if err != nil {
		w.journal.violate("half-applied patch on %s: %v", app, err)
	}
	return nil
}

// delete judges a deletion by the state that it met, which the soak's own edits cannot change meanwhile.
func (w *witness) delete(request *http.Request, c *call) (*http.Response, error) {
	namespace, resource, name := c.object()
	history := (namespace == guarded || namespace == blameless) && strings.HasPrefix(name, "upkeep-history-")
	if bytes.Contains(c.body, []byte(`"dryRun"`)) || history || namespace == pinned && resource == "configmaps" {
		return w.transport.RoundTrip(request)
	}
	var objection string
	if resource != "pods" {
		w.world.releases.mu.RLock()
		defer w.world.releases.mu.RUnlock()
		var err error
		if objection, err = w.world.releases.objection(request.Context(), namespace, resource, name); err != nil {
			return nil, err
		}
	}
	response, err := w.transport.RoundTrip(request)
	switch {
	case err != nil || response.StatusCode >= http.StatusMultipleChoices:
	case resource == "pods":
		w.podRemoved(namespace, name)
	case objection != "":
		w.journal.violate("%s: %s", c, objection)
	default:
		w.journal.add(actions, "pruned an object", resource+"/"+name)
	}
	return response, err
}
