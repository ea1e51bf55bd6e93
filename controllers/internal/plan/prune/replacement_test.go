package prune

import (
	"strings"
	"testing"
)

const selectsWeb = "spec: {selector: {role: web}}"

func TestRequireReplacement(t *testing.T) {
	const marked = "metadata: {annotations: {upkeep.dev/keep: 'true'}}"
	for name, test := range map[string]struct {
		before, after func(n *namespace)
		want          string
	}{
		"a refused Deployment": {want: "Deployment/web ApprovalRequired"},
		"a renamed one":        {after: func(n *namespace) { n.serve("web2", "web", "2") }, want: "Deployment/web Deleting"},
		"one with no ready pod": {
			before: func(n *namespace) { delete(n.objects, "Pod/web") }, want: "Deployment/web Deleting"},
		"one beside another that was only relabelled": {
			before: func(n *namespace) { n.serve("db", "db", "1") }, after: func(n *namespace) { n.serve("db", "db", "2") },
			want: "Deployment/web ApprovalRequired"},
		"one beside a renamed one": {
			before: func(n *namespace) { n.serve("db", "db", "1") }, after: func(n *namespace) { n.serve("db2", "db", "2") },
			want: "Deployment/web ApprovalRequired"},
		"one beside a renamed one that is kept": {
			before: func(n *namespace) { n.serve("db", "db", "1", marked) }, after: func(n *namespace) { n.serve("db2", "db", "2") },
			want: "Deployment/web ApprovalRequired"},
		"one beside a new object of another kind": {
			after: func(n *namespace) { n.put("StatefulSet/web", "2") }, want: "Deployment/web ApprovalRequired"},
		"a refused Service": {
			before: func(n *namespace) { n.put("Service/api", "1", selectsWeb) }, after: func(n *namespace) { n.serve("web", "web", "2") },
			want: "Service/api ApprovalRequired"},
		"a Service whose endpoints are kept by hand": {
			before: func(n *namespace) { n.put("Service/api", "1") }, after: func(n *namespace) { n.serve("web", "web", "2") },
			want: "Service/api ApprovalRequired"},
		"a Service with no endpoint": {
			before: func(n *namespace) { n.put("Service/api", "1", "spec: {selector: {role: none}}") }, after: func(n *namespace) { n.serve("web", "web", "2") },
			want: "Service/api Deleting"},
		"a refused Ingress": {
			before: func(n *namespace) { n.put("Ingress/web", "1") }, after: func(n *namespace) { n.serve("web", "web", "2") },
			want: "Ingress/web ApprovalRequired"},
	} {
		// A PruneSet that did not see version 1 has only the objects' times to go by.
		for _, sawFirst := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				n := newNamespace(t)
				if n.serve("web", "web", "1"); test.before != nil {
					test.before(n)
				}
				if sawFirst {
					n.tick = 0
					n.declare("1")
					n.replan()
				}
				if n.put("ConfigMap/new", "2"); test.after != nil {
					test.after(n)
				}
				n.declare("2", "requireReplacement: true")
				n.expect(test.want)
				n.declare("2", "requireReplacement: false")
				n.expect(strings.Replace(test.want, "ApprovalRequired", "Deleting", 1))
			})
		}
	}
}

func TestHoldOutlastsAPodAndEndsWithTheFix(t *testing.T) {
	n := midRelease(t, "requireReplacement: true")
	n.serve("web", "web", "1")
	n.put("ConfigMap/old", "1")
	n.replan()
	delete(n.objects, "Pod/web")
	n.expect("Deployment/web ApprovalRequired", "ConfigMap/old ApprovalRequired")
	n.serve("web", "web", "2")
	n.expect("ConfigMap/old Deleting")
}

func TestEachReplacementCountsOnce(t *testing.T) {
	n := midRelease(t, "requireReplacement: true")
	n.serve("web", "web", "1")
	n.serve("web2", "web", "2")
	n.prune()
	n.serve("late", "db", "1")
	n.expect("Deployment/late ApprovalRequired")
}
