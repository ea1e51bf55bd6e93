package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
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

// Intercept restarts the manager behind a proxy. The request fails with the status that see returns, unless that is 0.
// The result counts the open watches.
func (n Namespace) Intercept(see func(Call) int) *atomic.Int64 {
	GinkgoHelper()
	target, err := url.Parse(Cluster.Config.Host)
	Expect(err).NotTo(HaveOccurred())
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(Cluster.Config)
	Expect(err).NotTo(HaveOccurred())

	watches := &atomic.Int64{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, path, ours := strings.Cut(r.URL.Path, "/namespaces/"+n.Name+"/")
		if !ours {
			proxy.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		method := r.Method
		if r.URL.Query().Has("watch") {
			method = "WATCH"
			watches.Add(1)
			defer watches.Add(-1)
		} else if r.Method == http.MethodDelete && strings.Contains(string(body), "All") {
			method += "?"
		}
		status := http.StatusInternalServerError
		func() {
			defer GinkgoRecover()
			status = see(Call{Is: method + " " + path, Forward: func() { proxy.ServeHTTP(httptest.NewRecorder(), r) }})
		}()
		if status != 0 {
			http.Error(w, "injected", status)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	DeferCleanup(server.Close)

	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}}, CurrentContext: "proxy",
	}, kubeconfig)).To(Succeed())
	RestartManager("--kubeconfig=" + kubeconfig)
	return watches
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
