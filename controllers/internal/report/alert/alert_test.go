package alert

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestSinksKeepNamesAsText(t *testing.T) {
	const text = "Role/<!channel>&<users/all>\n*a* [b](c) ```"
	for name, want := range map[string]string{
		"":      text,
		"slack": `{"text": "Role/&lt;!channel&gt;&amp;&lt;users/all&gt;\n*a* [b](c) ` + "```" + `", "mrkdwn": false}`,
		"gchat": `{"text": "` + "```" + `\nRole/‹!channel›&‹users/all›\n*a* [b](c) '''\n` + "```" + `"}`,
		"teams": `{"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": {
			"type": "AdaptiveCard", "version": "1.2", "body": [
				{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": "Role/<!channel>&<users/all>"}]},
				{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": "*a* [b](c) ` + "```" + `"}]}]}}]}`,
	} {
		g, received := NewWithT(t), make(chan [2]string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			received <- [2]string{r.Header.Get("Content-Type"), string(body)}
		}))
		t.Cleanup(server.Close)
		sender, _, err := FromEnvironment(environment(map[string]string{"ON_RELOAD": "true", "SINK": name, "WEBHOOK_URL": server.URL}))
		g.Expect(err).NotTo(HaveOccurred())
		sender.lines = []string{text}
		sender.post(t.Context())
		if name == "" {
			g.Expect(received).To(Receive(HaveExactElements(HavePrefix("text/plain"), want)))
		} else {
			g.Expect(received).To(Receive(HaveExactElements(HavePrefix("application/json"), MatchJSON(want))), name)
		}
	}
}

func environment(variables map[string]string) func(string) string {
	return func(name string) string { return variables[strings.TrimPrefix(name, "ALERT_")] }
}

func TestAFloodIsCountedAndTroubleComesFirst(t *testing.T) {
	g := NewWithT(t)
	sender, _, err := FromEnvironment(environment(map[string]string{"ON_RELOAD": "true", "WEBHOOK_URL": "http://127.0.0.1:1"}))
	g.Expect(err).NotTo(HaveOccurred())
	policy := &corev1.ObjectReference{Kind: "ReloadPolicy", Namespace: "shop", Name: "web"}
	for range 1000 {
		sender.Notify(policy, "Restarted", "Deployment/web")
	}
	sender.Notify(policy, "SelectorOverlap", "not worth an alert")
	sender.Notify(policy, "RolloutFailed", "two\nlines")
	text := sender.take()
	g.Expect(text).To(HavePrefix("ReloadPolicy/web in shop: RolloutFailed: two lines\n"))
	g.Expect(text).To(HaveSuffix("and %d more; see kubectl events", 1000-strings.Count(text, "Restarted")))
	g.Expect(len(text)).To(BeNumerically("<", 4000))
	g.Expect(sender.take()).To(BeEmpty())
}

func TestSettingsThatCannotWorkAreToldOfWithoutTheURL(t *testing.T) {
	g := NewWithT(t)
	sender, note, err := FromEnvironment(environment(map[string]string{"WEBHOOK_URL": "http://127.0.0.1/hush"}))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(sender).To(BeNil())
	g.Expect(note).To(ContainSubstring("ALERT_ON_RELOAD"))
	for _, url := range []string{"", "hush", "http://hush hush/", "ftp://hush"} {
		_, _, err := FromEnvironment(environment(map[string]string{"ON_RELOAD": "true", "WEBHOOK_URL": url}))
		g.Expect(err).To(MatchError(And(ContainSubstring("ALERT_WEBHOOK_URL"), Not(ContainSubstring("hush")))))
	}
}

func TestPostUsesTheProxyAndFollowsNoRedirect(t *testing.T) {
	g := NewWithT(t)
	asked := make(chan string, 2)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.String()
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	endpoint, err := NewEndpoint("http://127.0.0.1:1/hush", proxy.URL)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(endpoint.Post(t.Context(), "text/plain", nil)).To(MatchError("the webhook answered 302 Found"))
	g.Expect(asked).To(Receive(Equal("http://127.0.0.1:1/hush")))
	proxy.Close()
	g.Expect(endpoint.Post(t.Context(), "text/plain", nil)).To(MatchError("the webhook cannot be reached"))
}

func TestRollbacksAndHeldChangesArePosted(t *testing.T) {
	g := NewWithT(t)
	sender, _, err := FromEnvironment(environment(map[string]string{"ON_RELOAD": "true", "WEBHOOK_URL": "http://127.0.0.1:1"}))
	g.Expect(err).NotTo(HaveOccurred())
	for _, reason := range []string{"RolledBack", "KnownBad", "Frozen", "WaitingForWindow"} {
		sender.Notify(&corev1.ObjectReference{Kind: "ReloadPolicy", Namespace: "shop", Name: "web"}, reason, "a note")
		g.Expect(sender.take()).To(ContainSubstring(reason + ": a note"))
	}
}
