package prometheus_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster/prometheus"
	"upkeep.dev/upkeep/controllers/internal/model/check"
)

// The stand-ins here do what a real Prometheus will not. test/integration/checks has the real one.

const series = `{"resultType": "vector", "result": [{"metric": {"user": "private"}, "value": [1, "2"]}]}`

func run(t *testing.T, options prometheus.Options) check.Result {
	t.Helper()
	options.NamespaceLabel = "namespace"
	client, err := prometheus.New(options)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return client.Run(t.Context(), "shop", &check.Round{Checks: []v1alpha1.Check{{Query: "a"}}}).Results[0]
}

func replying(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}
}

func TestWhatIsNoAnswer(t *testing.T) {
	var redirected atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { redirected.Store(true) }))
	t.Cleanup(func() {
		elsewhere.Close()
		NewWithT(t).Expect(redirected.Load()).To(BeFalse())
	})
	hang := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}
	for name, test := range map[string]struct {
		server http.HandlerFunc
		says   string
	}{
		"no reply": {hang, "took more than 5s"},
		"a slow reply": {func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, `{"status": `)
			_ = http.NewResponseController(w).Flush()
			hang(w, r)
		}, "took more than 5s"},
		"an endless reply": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = fmt.Fprint(w, strings.Repeat(" ", 4096))
			}
		}, "larger than 1 MiB"},
		"a dropped connection": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "cannot be reached"},
		"a redirect":           {http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP, "redirect"},
		"a partial result":     {replying(200, `{"status": "success", "warnings": ["private is down"], "data": `+series+`}`), "may be partial"},
		"a partial nothing": {
			replying(200, `{"status": "success", "warnings": ["private"], "data": {"resultType": "vector", "result": []}}`), "may be partial",
		},
		"an error":     {replying(422, `{"status": "error", "errorType": "execution", "error": "duplicate {user=private}"}`), "cannot evaluate"},
		"no right":     {replying(403, "private"), "replied with an error"},
		"a login page": {replying(200, "<html>private"), "replied with an error"},
		"no data":      {replying(200, `{"status": "success"}`), "no answer"},
		"a scalar":     {replying(200, `{"status": "success", "data": {"resultType": "scalar", "result": [1, "0"]}}`), "replied with an error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(test.server)
			defer server.Close()
			result := run(t, prometheus.Options{URL: server.URL})
			NewWithT(t).Expect(result.Verdict).To(Equal(check.Inconclusive))
			NewWithT(t).Expect(result.Text).To(And(ContainSubstring(test.says), Not(ContainSubstring("private")), Not(ContainSubstring("127.0.0.1"))))
		})
	}
}

func TestATokenAnAuthorityAndAPathPrefix(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer secret" && r.URL.Path == "/prefix/api/v1/query" {
			fmt.Fprint(w, `{"status": "success", "warnings": ["PromQL info: metric might not be a counter"], "data": `+series+`}`)
		}
	}))
	defer server.Close()
	options := prometheus.Options{URL: server.URL + "/prefix/", TokenFile: filepath.Join(dir, "token")}
	g.Expect(os.WriteFile(options.TokenFile, []byte("secret\r\n"), 0o600)).To(Succeed())
	g.Expect(run(t, options).Verdict).To(Equal(check.Inconclusive))

	options.CAFile = filepath.Join(dir, "ca.crt")
	g.Expect(os.WriteFile(options.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600)).To(Succeed())
	g.Expect(run(t, options).Text).To(Equal("failed with the value 2"))
}

func TestTheLabelThatConfinesAPolicy(t *testing.T) {
	g, sent := NewWithT(t), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { sent <- r.FormValue("query") }))
	defer server.Close()
	client, err := prometheus.New(prometheus.Options{URL: server.URL, NamespaceLabel: "tenant"})
	g.Expect(err).NotTo(HaveOccurred())
	client.Run(t.Context(), "shop", &check.Round{Checks: []v1alpha1.Check{{Query: "rate(a[1s])"}}})
	g.Expect(sent).To(Receive(Equal(`rate(a{tenant="shop"}[1s])`)))
}

func TestOptions(t *testing.T) {
	g := NewWithT(t)
	g.Expect(run(t, prometheus.Options{}).Text).To(ContainSubstring("no --prometheus-url"))
	for says, options := range map[string]prometheus.Options{
		"http:// or https://":          {URL: "prometheus:9090", NamespaceLabel: "a"},
		"--prometheus-namespace-label": {URL: "http://localhost", NamespaceLabel: "a-b"},
		"--prometheus-token-file":      {URL: "http://localhost", NamespaceLabel: "a", TokenFile: filepath.Join(t.TempDir(), "absent")},
	} {
		g.Expect(prometheus.New(options)).Error().To(MatchError(ContainSubstring(says)))
	}
}

func TestOneNamespaceCannotFloodTheServer(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(replying(200, `{"status": "success", "data": {"resultType": "vector", "result": []}}`))
	defer server.Close()
	client, err := prometheus.New(prometheus.Options{URL: server.URL, NamespaceLabel: "namespace"})
	g, flood := NewWithT(t), &check.Round{}
	g.Expect(err).NotTo(HaveOccurred())
	for range 1000 {
		flood.Checks = append(flood.Checks, v1alpha1.Check{Query: "a"})
	}
	g.Expect(client.Run(t.Context(), "noisy", flood).With(check.Inconclusive)).To(ContainElement(HaveField("Text", ContainSubstring("a second"))))
	g.Expect(client.Run(t.Context(), "quiet", &check.Round{Checks: flood.Checks[:8]}).With(check.Passed)).To(HaveLen(8))
}
