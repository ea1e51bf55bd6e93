package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Call is one request of the manager's in the spec's namespace.
type Call struct {
	// Is reads like "DELETE configmaps/old" or "GET pods". A watch's method is WATCH, and a dry run's ends in "?".
	Is string
	// Forward has the API server carry the request out. The answer is lost if the call is then failed.
	Forward func()
}

// Proxy stands between the manager and the API server.
type Proxy struct {
	// Watches counts those that are open, and InFlight the other requests.
	Watches, InFlight atomic.Int64
	// Kubeconfig is the file with which a manager goes through the proxy.
	Kubeconfig string

	server *httptest.Server
	// lagging has a channel for each resource whose watch events are held up. Closing it lets them flow.
	lagging sync.Map
}

// Intercept restarts the manager, with extra flags, behind a NewProxy.
func (n Namespace) Intercept(see func(Call) int, extraArgs ...string) *Proxy {
	GinkgoHelper()
	p := n.NewProxy(see)
	RestartManager(append(extraArgs, "--kubeconfig="+p.Kubeconfig)...)
	return p
}

// NewProxy starts a proxy. It answers a request in the namespace with the status that see returns, unless that is 0.
func (n Namespace) NewProxy(see func(Call) int) *Proxy {
	GinkgoHelper()
	target, err := url.Parse(Cluster.Config.Host)
	Expect(err).NotTo(HaveOccurred())
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.FlushInterval, upstream.ErrorLog = -1, log.New(io.Discard, "", 0)
	upstream.Transport, err = rest.TransportFor(Cluster.Config)
	Expect(err).NotTo(HaveOccurred())

	p := &Proxy{}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		method, open := r.Method, &p.InFlight
		if r.URL.Query().Has("watch") {
			method, open, w = "WATCH", &p.Watches, laggingWriter{w, r, p}
		}
		open.Add(1)
		defer open.Add(-1)
		if _, path, ours := strings.Cut(r.URL.Path, "/namespaces/"+n.Name+"/"); ours {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			if r.Method == http.MethodDelete && strings.Contains(string(body), "All") {
				method += "?"
			}
			status := http.StatusInternalServerError
			func() {
				defer GinkgoRecover()
				status = see(Call{Is: method + " " + path, Forward: func() { upstream.ServeHTTP(httptest.NewRecorder(), r) }})
			}()
			if status != 0 {
				http.Error(w, "injected", status)
				return
			}
		}
		upstream.ServeHTTP(w, r)
	}))
	DeferCleanup(p.server.Close)

	p.Kubeconfig = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": {Server: p.server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}}, CurrentContext: "proxy",
	}, p.Kubeconfig)).To(Succeed())
	return p
}

// Lag holds up the watch events of a resource, until catchUp is called.
func (p *Proxy) Lag(resource string) (catchUp func()) {
	flow := make(chan struct{})
	p.lagging.Store(resource, flow)
	return sync.OnceFunc(func() { close(flow) })
}

// EndWatches cuts every connection, as a load balancer does.
func (p *Proxy) EndWatches() { p.server.CloseClientConnections() }

type laggingWriter struct {
	http.ResponseWriter
	request *http.Request
	proxy   *Proxy
}

func (w laggingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w laggingWriter) Write(events []byte) (int, error) {
	stored, _ := w.proxy.lagging.Load(path.Base(w.request.URL.Path))
	if flow, lagging := stored.(chan struct{}); lagging {
		select {
		case <-flow:
		case <-w.request.Context().Done():
		}
	}
	return w.ResponseWriter.Write(events)
}

// Once runs act before the first such call goes through, and closes the result afterwards.
func (n Namespace) Once(is string, act func(Call) int) <-chan struct{} {
	GinkgoHelper()
	var seen atomic.Bool
	done := make(chan struct{})
	n.Intercept(func(c Call) int {
		if c.Is != is || seen.Swap(true) {
			return 0
		}
		defer close(done)
		return act(c)
	})
	return done
}
