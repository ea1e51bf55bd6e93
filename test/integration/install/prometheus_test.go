package install_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func read(path string) []byte {
	GinkgoHelper()
	text, err := os.ReadFile(cluster.Path(path))
	Expect(err).NotTo(HaveOccurred())
	return text
}

// promtoolTest runs test.yaml, one of the files.
func promtoolTest(files harness.Files) (string, error) {
	promtool, err := cluster.Tool(context.Background(), "promtool")
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(context.Background(), promtool, "test", "rules", "test.yaml")
	command.Dir = files.WriteTo(GinkgoT().TempDir())
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return string(output), nil
}

// queryDashboard has Prometheus' engine run the dashboard's queries over what a manager serves. Each has to return a
// series, with the labels that its legend shows.
func queryDashboard(m manager) (string, error) {
	GinkgoHelper()
	served, err := m.plainMetrics()
	if err != nil {
		return "", err
	}
	var test strings.Builder
	test.WriteString("tests:\n- interval: 1m\n  input_series:\n")
	for _, sample := range regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? ([\d.e+]+)$`).FindAllStringSubmatch(served, -1) {
		series := fmt.Sprintf(`%s{job="upkeep",instance="one",%s}`, sample[1], sample[2])
		fmt.Fprintf(&test, "  - {series: %q, values: 0 %s}\n", series, sample[3])
	}

	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	Expect(json.Unmarshal(read("config/grafana/upkeep.json"), &dashboard)).To(Succeed())
	Expect(dashboard.Panels).NotTo(BeEmpty())
	test.WriteString("  promql_expr_test:\n")
	expect := func(query string) {
		fmt.Fprintf(&test, "  - {expr: %q, eval_time: 1m, exp_samples: [{labels: '{}', value: 1}]}\n", "group("+query+")")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := strings.NewReplacer("$namespace", ".*", "$__rate_interval", "5m").Replace(target.Expr)
			expect(query)
			for _, label := range regexp.MustCompile(`\{\{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				expect(fmt.Sprintf(`(%s) unless on (%s) vector(1)`, query, label[1]))
			}
		}
	}
	return promtoolTest(harness.Files{"test.yaml": test.String()})
}

var _ = Describe("The alerts", func() {
	It("each fire when they should, and no earlier", func() {
		var rule struct{ Spec json.RawMessage }
		Expect(yaml.Unmarshal(read("config/prometheus/alerts.yaml"), &rule)).To(Succeed())
		test := string(read("test/integration/install/testdata/alerts.yaml"))
		for _, name := range regexp.MustCompile(`Upkeep[A-Z]\w+`).FindAllString(string(rule.Spec), -1) {
			Expect(test).To(ContainSubstring("alertname: " + name))
		}
		Expect(promtoolTest(harness.Files{"rules.json": string(rule.Spec), "test.yaml": test})).To(ContainSubstring("SUCCESS"))
	})
})
