// Package check is rollout.checks: which queries are valid, what is sent to Prometheus for each, and what its answers mean.
// A query is a tenant's text, so it is only ever handled as Prometheus's parser has read it. The package is pure.
package check

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/strutil"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/bounded"
)

const (
	// Interval is the time between two rounds of a workload's checks.
	Interval = 10 * time.Second
	// maxRegexpSize bounds the regular expressions of one query together. The parser compiles them.
	maxRegexpSize = 10_000
)

// With no experimental function, a selector is the only way to a series. info() would find some by itself.
var promQL = parser.NewParser(parser.Options{})

// variable matches $name and ${name}.
var variable = regexp.MustCompile(`\$(?:([A-Za-z_]\w*)|\{(\w*)\})`)

// Validate says what is wrong with a policy's checks.
func Validate(pacing *v1alpha1.Pacing) error {
	switch {
	case len(pacing.Checks) == 0:
		return nil
	case pacing.Bake != nil && pacing.Bake.Duration.Duration < Interval:
		return fmt.Errorf("spec.rollout.bake: checks run in the bake, so it has to be at least %s; remove it for the default", Interval)
	case pacing.Bake == nil && pacing.Canary != nil && *pacing.Canary == 0:
		return errors.New("spec.rollout.canary: with no canary and no bake, the checks would never run; remove it, or set a bake")
	}
	for i, c := range pacing.Checks {
		if _, err := parse(c.Query); err != nil {
			return fmt.Errorf("spec.rollout.checks[%d].query: %w", i, err)
		}
		if _, err := parse(c.Requires); err != nil && c.Requires != "" {
			return fmt.Errorf("spec.rollout.checks[%d].requires: %w", i, err)
		}
	}
	return nil
}

// parse also refuses what is valid PromQL, and would always pass or always fail.
func parse(query string) (parser.Expr, error) {
	if regexpSize(query) > maxRegexpSize {
		return nil, fmt.Errorf("its regular expressions are past the limit, which is a compiled size of %d", maxRegexpSize)
	}
	expr, err := promQL.ParseExpr(query)
	if err != nil {
		return nil, err
	}
	if expr.Type() != parser.ValueTypeVector {
		return nil, fmt.Errorf("it has to give an instant vector, as in sum(…) > 0, and gives a %s", parser.DocumentedType(expr.Type()))
	}
	if comparison, ok := unwrapped(expr).(*parser.BinaryExpr); ok && comparison.ReturnBool {
		return nil, errors.New("a comparison with bool keeps every series, and any series counts; remove bool")
	}
	for _, selector := range selectorsOf(expr) {
		for _, matcher := range selector.LabelMatchers {
			err = errors.Join(err, checkVariables(matcher))
		}
	}
	return expr, err
}

func regexpSize(query string) (size int) {
	var item, before parser.Item
	for lexer := parser.Lex(query); ; before = item {
		if lexer.NextItem(&item); item.Typ == parser.EOF || item.Typ == parser.ERROR {
			return size
		}
		if text, err := strutil.Unquote(item.Val); err == nil && (before.Typ == parser.EQL_REGEX || before.Typ == parser.NEQ_REGEX) {
			size += bounded.RegexpSize(text)
		}
	}
}

func checkVariables(matcher *labels.Matcher) error {
	for _, found := range variable.FindAllStringSubmatch(matcher.Value, -1) {
		switch name := found[1] + found[2]; {
		case name == "pods" && !isRegexp(matcher):
			return fmt.Errorf(`$pods stands for several names, so write %s=~"$pods"`, matcher.Name)
		case name != "pods" && name != "namespace" && name != "workload":
			return fmt.Errorf("there is no variable %s, so this would match nothing; there are $namespace, $workload and $pods", found[0])
		}
	}
	return nil
}

func isRegexp(m *labels.Matcher) bool {
	return m.Type == labels.MatchRegexp || m.Type == labels.MatchNotRegexp
}

func unwrapped(expr parser.Expr) parser.Expr {
	if inner, ok := expr.(*parser.ParenExpr); ok {
		return unwrapped(inner.Expr)
	}
	return expr
}

func selectorsOf(expr parser.Expr) (selectors []*parser.VectorSelector) {
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		if selector, ok := node.(*parser.VectorSelector); ok {
			selectors = append(selectors, selector)
		}
		return nil
	})
	return selectors
}

// Scope is the series that a policy may see: those that have the label with its namespace. With no namespace, it is all.
type Scope struct{ Label, Namespace string }

// confine adds to each selector's own matchers, all of which have to hold.
func (s Scope) confine(expr parser.Expr) string {
	for _, selector := range selectorsOf(expr) {
		if s.Namespace != "" {
			selector.LabelMatchers = append(selector.LabelMatchers, labels.MustNewMatcher(labels.MatchEqual, s.Label, s.Namespace))
		}
	}
	return expr.String()
}

// Selector returns the one for all of a metric's series in the scope.
func (s Scope) Selector(metric string) string {
	name := labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, metric)
	return s.confine(&parser.VectorSelector{LabelMatchers: []*labels.Matcher{name}})
}

// Metrics returns the names of those that some checks read, in order.
func Metrics(checks []v1alpha1.Check) (names []string) {
	for _, c := range checks {
		for _, query := range []string{c.Query, c.Requires} {
			if expr, err := parse(query); err == nil {
				for _, selector := range selectorsOf(expr) {
					names = append(names, selector.Name)
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
}

// Subject is what a query is about.
type Subject struct {
	Namespace, Workload string
	// Pods is a regular expression for their names.
	Pods string
	// At is when, or zero for now. No sample counts that is older than Within was then.
	At     time.Time
	Within time.Duration
}

// Render returns what is sent for a query.
func (s Subject) Render(query string, scope Scope) (string, error) {
	expr, err := parse(query)
	if err != nil {
		return "", err
	}
	expr = recent(expr, s.Within)
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		switch n := node.(type) {
		case *parser.VectorSelector:
			for i, m := range n.LabelMatchers {
				n.LabelMatchers[i] = &labels.Matcher{Type: m.Type, Name: m.Name, Value: s.expand(m.Value, isRegexp(m))} // Only for printing.
			}
		case *parser.Call:
			for i, argument := range n.Args {
				if text, ok := unwrapped(argument).(*parser.StringLiteral); ok {
					text.Val = s.expand(text.Val, n.Func.Name == "label_replace" && i == len(n.Args)-1)
				}
			}
		}
		return nil
	})
	return scope.confine(expr), nil
}

// expand leaves any other name as it is: in label_replace, it is a group.
func (s Subject) expand(text string, inRegexp bool) string {
	values := map[string]string{"namespace": s.Namespace, "workload": s.Workload}
	if inRegexp {
		values["namespace"], values["workload"] = regexp.QuoteMeta(s.Namespace), regexp.QuoteMeta(s.Workload)
		values["pods"] = "(?:" + s.Pods + ")"
	}
	return variable.ReplaceAllStringFunc(text, func(written string) string {
		found := variable.FindStringSubmatch(written)
		if value, known := values[found[1]+found[2]]; known {
			return value
		}
		return written
	})
}
