package check_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
)

var web = check.Subject{Namespace: "shop", Workload: "web.v2", Pods: "a|b", Within: 40 * time.Second}

func validate(query string) error {
	return check.Validate(&v1alpha1.Pacing{Checks: []v1alpha1.Check{{Query: query}}})
}

func TestWhatIsRefused(t *testing.T) {
	for query, says := range map[string]string{
		`sum(rate(a[1m]) > 0`:        "checks[0].query: 1:20: parse error: unclosed left parenthesis",
		`a{pod=~“$pods”}`:            "unexpected character",
		`a{pod=~$pods}`:              "unexpected character",
		`scalar(a) > bool 1`:         "gives a scalar",
		`a[1m]`:                      "gives a range vector",
		`((a > bool 1))`:             "remove bool",
		`a{pod="$pods"}`:             `write pod=~"$pods"`,
		`a{pod=~"$pod"}`:             "no variable $pod,",
		`a{job="$workload_metrics"}`: "no variable $workload_metrics",
		`info(a)`:                    "not enabled",
		`a{b=~"` + strings.Repeat("x{1000}", 200) + `"}`: "past the limit",
	} {
		NewWithT(t).Expect(validate(query)).To(MatchError(ContainSubstring(says)), query)
	}
}

func TestChecksThatWouldNeverRunAreRefused(t *testing.T) {
	g, checks := NewWithT(t), []v1alpha1.Check{{Query: "a"}}
	bake := func(d time.Duration) *v1alpha1.Duration {
		return &v1alpha1.Duration{Duration: metav1.Duration{Duration: d}}
	}
	g.Expect(check.Validate(&v1alpha1.Pacing{Checks: checks, Bake: bake(0)})).To(MatchError(ContainSubstring("at least 10s")))
	g.Expect(check.Validate(&v1alpha1.Pacing{Checks: checks, Canary: new(int32(0))})).To(MatchError(ContainSubstring("never run")))
	g.Expect(check.Validate(&v1alpha1.Pacing{Checks: checks, Canary: new(int32(0)), Bake: bake(time.Minute)})).To(Succeed())
	g.Expect(check.Validate(&v1alpha1.Pacing{Checks: []v1alpha1.Check{{Query: "a", Requires: "1"}}})).To(MatchError(ContainSubstring("[0].requires")))
}

func TestRender(t *testing.T) {
	for query, want := range map[string]string{
		`rate(a{pod=~"$pods"}[10s])`:                                            `rate(a{pod=~"(?:a|b)"}[10s])`,
		"rate(a{pod=~'$pods'}[10s]) # errors\r\n\t> 0\r\n":                      `rate(a{pod=~"(?:a|b)"}[10s]) > 0`,
		`rate(a{w="$workload",x=~"${workload}_.*"}[10s])`:                       `rate(a{w="web.v2",x=~"web\\.v2_.*"}[10s])`,
		`rate(a{n="$namespace",x=~"a$|b$"}[10s])`:                               `rate(a{n="shop",x=~"a$|b$"}[10s])`,
		`label_replace(vector(1), "a", "$workload$x", "b", "(?P<x>$workload)")`: `label_replace(vector(1), "a", "web.v2$x", "b", "(?P<x>web\\.v2)")`,

		`rate(a[5m])`:       `rate(a[40s])`,
		`a == 0`:            `(a and time() - timestamp(a) <= 40) == 0`,
		`{__name__=~"a|b"}`: `last_over_time({__name__=~"a|b"}[40s])`,
		`timestamp(a)`:      `(timestamp(a) >= time() - 40)`,
		`topk(scalar(rate(a[1h])), -rate(b[1h]))`: `topk(scalar(rate(a[40s])), -rate(b[40s]))`,
		`max_over_time(rate(a[1m])[5m:5s])`:       `max_over_time(rate(a[20s])[20s:5s])`,
		`rate(a[5m]) > rate(a[5m] offset 1d)`:     `rate(a[40s]) > rate(a[5m] offset 1d)`,
	} {
		NewWithT(t).Expect(web.Render(query, check.Scope{})).To(Equal(want))
	}
}

func TestMetrics(t *testing.T) {
	checks := []v1alpha1.Check{{Query: `b / a > b`, Requires: `c or {job="x"}`}, {Query: "vector(1)"}}
	NewWithT(t).Expect(check.Metrics(checks)).To(HaveExactElements("a", "b", "c"))
}

// FuzzConfinement reads what is sent as a server would, and wants the policy's namespace in each selector.
func FuzzConfinement(f *testing.F) {
	for _, query := range []string{
		`a or b`, `a{namespace="other"}`, `a{namespace=~".+"} unless on () b{namespace!="shop"}`, `{__name__=~".+"}`, `{"a.b", "namespace"="other"}`,
		`max_over_time((a + b)[5m:1s] offset 1m)`, `label_replace(a, "namespace", "shop", "", "")`, `topk(scalar(b), a @ start())`,
		`a{x="\"} or b{y=\""}`, "a # }\nor b", "a{x=`\"} or b{y=\"`}", `sum{a="$workload"}`, `offset`, `-a ^ timestamp((b))`, `absent(a)`,
	} {
		NewWithT(f).Expect(validate(query)).To(Succeed(), query)
		f.Add(query, `"} or b{x="`)
	}
	f.Fuzz(func(t *testing.T, query, workload string) {
		sent, err := check.Subject{Workload: workload, Pods: "a", Within: time.Minute}.Render(query, check.Scope{Label: "namespace", Namespace: "shop"})
		if err != nil {
			return
		}
		expr, err := parser.NewParser(parser.Options{EnableExperimentalFunctions: true}).ParseExpr(sent)
		if err != nil {
			return // The server refuses it too.
		}
		for _, matchers := range parser.ExtractSelectors(expr) {
			NewWithT(t).Expect(matchers).To(ContainElement(WithTransform((*labels.Matcher).String, Equal(`namespace="shop"`))), sent)
		}
	})
}
