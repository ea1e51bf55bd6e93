package check

import (
	"slices"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
)

// This file keeps samples from before a change out of a query. Names cannot do that: a StatefulSet's new pod has the old one's, a
// pod that reloads in place keeps its own, and a proxy's series have none.

// recent rewrites an expression so that it reads no sample that is older than some time. It leaves alone what asks for the past,
// by offset or @. All times are relative, so Prometheus's clock need not agree with the manager's.
func recent(expr parser.Expr, within time.Duration) parser.Expr {
	within = max(within.Truncate(time.Second), time.Second)
	switch e := expr.(type) {
	case *parser.VectorSelector:
		if isPresent(e) {
			return recentSample(e, within)
		}
	case *parser.MatrixSelector:
		if selector, ok := e.VectorSelector.(*parser.VectorSelector); ok && isPresent(selector) {
			e.Range = min(e.Range, within)
		}
	case *parser.SubqueryExpr:
		// What is inside looks back from each of its steps, so the two share the time.
		if e.OriginalOffset == 0 && e.Timestamp == nil {
			e.Range = min(e.Range, within/2)
			e.Expr = recent(e.Expr, within-e.Range)
		}
	case *parser.Call:
		if e.Func.Name == "timestamp" {
			// Of anything but a bare selector, it gives the time of the query.
			if selector, ok := unwrapped(e.Args[0]).(*parser.VectorSelector); ok && isPresent(selector) {
				return &parser.ParenExpr{Expr: binary(e, parser.GTE, binary(call("time"), parser.SUB, seconds(within)))}
			}
		}
		for i := range e.Args {
			e.Args[i] = recent(e.Args[i], within)
		}
	case *parser.AggregateExpr:
		e.Expr, e.Param = recent(e.Expr, within), recent(e.Param, within)
	case *parser.BinaryExpr:
		e.LHS, e.RHS = recent(e.LHS, within), recent(e.RHS, within)
	case *parser.ParenExpr:
		e.Expr = recent(e.Expr, within)
	case *parser.UnaryExpr:
		e.Expr = recent(e.Expr, within)
	}
	return expr
}

// recentSample is for an instant selector, which takes the last sample of five minutes unless its series is marked stale.
func recentSample(s *parser.VectorSelector, within time.Duration) parser.Expr {
	if s.Name == "" {
		// timestamp() would drop the names that tell its series apart.
		return call("last_over_time", &parser.MatrixSelector{VectorSelector: s, Range: within})
	}
	twin := *s
	twin.LabelMatchers = slices.Clone(s.LabelMatchers)
	age := binary(call("time"), parser.SUB, call("timestamp", &twin))
	return &parser.ParenExpr{Expr: binary(s, parser.LAND, binary(age, parser.LTE, seconds(within)))}
}

func seconds(d time.Duration) parser.Expr { return &parser.NumberLiteral{Val: d.Seconds()} }

func isPresent(s *parser.VectorSelector) bool { return s.OriginalOffset == 0 && s.Timestamp == nil }

func call(function string, args ...parser.Expr) parser.Expr {
	return &parser.Call{Func: parser.Functions[function], Args: args}
}

func binary(left parser.Expr, operator parser.ItemType, right parser.Expr) parser.Expr {
	return &parser.BinaryExpr{LHS: left, Op: operator, RHS: right}
}
