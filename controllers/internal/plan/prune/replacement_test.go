package prune

import (
	"strings"
	"testing"
)

const (
	selectsWeb = "spec: {selector: {role: web}}"
	marked     = "metadata: {annotations: {upkeep.dev/keep: 'true'}}"
)

func cronJob(image string) string {
	return "spec: {jobTemplate: {spec: {" + running(image, "batch") + "}}}"
}

func TestEachKindHasItsSuccessor(t *testing.T) {
	const route, gateway = "HTTPRoute.gateway.networking.k8s.io", "Gateway.gateway.networking.k8s.io"
	policy := func(role string) string { return "spec: {podSelector: {matchLabels: {role: " + role + "}}}" }
	budget := func(role string) string { return "spec: {selector: {matchLabels: {role: " + role + "}}}" }
	for _, test := range []struct{ kind, old, successor, stranger string }{
		{"StatefulSet", "spec: {" + running("db:5000/db:1", "db") + "}", "spec: {" + running("db:5000/db@sha256:0", "x") + "}", "spec: {" + running("db:5000/x", "db") + "}"},
		{"CronJob", cronJob("report:1"), cronJob("report:2"), cronJob("backup:1")},
		{"Job", "spec: {" + running("migrate:1", "x") + "}", "spec: {" + running("migrate:2", "x") + "}", "spec: {" + running("other", "x") + "}"},
		{"Service", selectsWeb, selectsWeb, "spec: {selector: {role: db}}"},
		{"Service", "spec: {type: ExternalName}", "spec: {}", selectsWeb},
		{"NetworkPolicy", policy("web"), "spec: {podSelector: {matchExpressions: [{key: role, operator: In, values: [web]}]}}", "spec: {podSelector: {}}"},
		{"NetworkPolicy", "spec: {podSelector: {}}", "spec: {podSelector: {}}", policy("web")},
		{"PodDisruptionBudget", budget("web"), budget("web"), budget("db")},
		{"Ingress", "spec: {rules: [{host: a}, {host: b}]}", "spec: {rules: [{host: b}]}", "spec: {rules: [{host: c}]}"},
		{route, "spec: {hostnames: [a]}", "spec: {hostnames: [a]}", "spec: {}"},
		{gateway, "spec: {listeners: [{hostname: a}]}", "spec: {listeners: [{hostname: a}]}", "spec: {listeners: [{hostname: b}]}"},
		{"Role", "rules: []", "rules: []", ""},
	} {
		t.Run(test.kind, func(t *testing.T) {
			n, old := midRelease(t, "requireReplacement: null"), strings.Split(test.kind, ".")[0]+"/old"
			n.serve("web", "web", "2")
			n.serve("db", "db", "2")
			n.put(test.kind+"/old", "1", test.old)
			if test.stranger != "" {
				n.put(test.kind+"/stranger", "2", test.stranger)
			}
			n.expect(old + " ApprovalRequired")
			n.put(test.kind+"/successor", "2", test.successor)
			n.expect(old + " Deleting")
		})
	}
}

func TestWhatIsIdleNeedsNoSuccessor(t *testing.T) {
	n := midRelease(t, "requireReplacement: null")
	for _, name := range []string{"ConfigMap/old", "Secret/old", "ServiceAccount/old"} {
		n.put(name, "1")
	}
	n.put("Job/old", "1", "status: {conditions: [{type: Complete, status: 'True'}]}")
	n.put("Deployment/old", "1", "spec: {replicas: 0}")
	n.expect("ConfigMap/old Deleting", "Secret/old Deleting", "ServiceAccount/old Deleting", "Job/old Deleting", "Deployment/old Deleting")
}

func TestRequireReplacement(t *testing.T) {
	sameImage := "spec: {" + running("web", "db") + "}"
	for name, test := range map[string]struct {
		before, after func(n *namespace)
		want          string
	}{
		"a refused Deployment": {want: "Deployment/web ApprovalRequired"},
		"a renamed one":        {after: func(n *namespace) { n.serve("web2", "web", "2") }, want: "Deployment/web Deleting"},
		"one whose pods are down": {
			before: func(n *namespace) { delete(n.objects, "Pod/web") }, want: "Deployment/web ApprovalRequired"},
		"one beside an unrelated new one": {after: func(n *namespace) { n.serve("db", "db", "2") }, want: "Deployment/web ApprovalRequired"},
		"one beside a new one that wants no pods": {
			after: func(n *namespace) { n.put("Deployment/web2", "2", "spec: {replicas: 0, "+running("web", "web")+"}") },
			want:  "Deployment/web ApprovalRequired"},
		"one beside another of its image that was only relabelled": {
			before: func(n *namespace) { n.serve("db", "db", "1", sameImage) }, after: func(n *namespace) { n.serve("db", "db", "2", sameImage) },
			want: "Deployment/web ApprovalRequired"},
		"one beside a renamed one of its image": {
			before: func(n *namespace) { n.serve("db", "db", "1", sameImage) }, after: func(n *namespace) { n.serve("db2", "db", "2", sameImage) },
			want: "Deployment/web ApprovalRequired"},
		"one beside a renamed one of its image that is kept": {
			before: func(n *namespace) { n.serve("db", "db", "1", marked, sameImage) }, after: func(n *namespace) { n.serve("db2", "db", "2", sameImage) },
			want: "Deployment/web ApprovalRequired"},
		"a renamed one beside a newer one of its image": {
			after: func(n *namespace) { n.serve("web2", "web", "2"); n.serve("web3", "web", "3") }, want: "Deployment/web Deleting"},
		"two renamed ones of one image": {
			before: func(n *namespace) { n.serve("db", "db", "1", sameImage) },
			after:  func(n *namespace) { n.serve("db2", "db", "2", sameImage); n.serve("web2", "web", "2") }, want: "Deployment/web Deleting"},
		"one beside a new object of another kind": {
			after: func(n *namespace) { n.put("StatefulSet/web", "2", "spec: {"+running("web", "web")+"}") }, want: "Deployment/web ApprovalRequired"},
		"a Service that is renamed with its Deployment and its labels": {
			before: func(n *namespace) { n.put("Service/api", "1", selectsWeb) },
			after: func(n *namespace) {
				n.serve("front", "front", "2", "spec: {"+running("web", "front")+"}")
				n.put("Service/front", "2", "spec: {selector: {role: front}}")
			}, want: "Service/api Deleting"},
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
				n.declare("2", "requireReplacement: null")
				n.expect(test.want)
				n.declare("2", "requireReplacement: false")
				n.expect(strings.Replace(test.want, "ApprovalRequired", "Deleting", 1))
			})
		}
	}
}

func TestHoldOutlastsAnAutoscalerAndEndsWithTheFix(t *testing.T) {
	n := midRelease(t, "requireReplacement: null")
	n.serve("web", "web", "1")
	n.put("ConfigMap/old", "1")
	n.replan()
	n.put("Deployment/web", "1", "spec: {replicas: 0}")
	n.expect("Deployment/web ApprovalRequired", "ConfigMap/old ApprovalRequired")
	n.serve("web", "web", "2")
	n.expect("ConfigMap/old Deleting")
}

func TestEachSuccessorCountsOnce(t *testing.T) {
	n := midRelease(t, "requireReplacement: null")
	n.serve("web", "web", "1")
	n.serve("web2", "web", "2")
	n.prune()
	n.serve("late", "web", "1")
	n.expect("Deployment/late ApprovalRequired")
}

func TestRenamesGoThroughUnderKeepAndInQuickSuccession(t *testing.T) {
	n := newNamespace(t)
	for _, version := range []string{"1", "2", "3"} {
		n.serve("web"+version, "web", version)
		n.declare(version, "requireReplacement: null", "keep: 1")
		n.replan()
	}
	n.expect("Deployment/web1 Deleting", "Deployment/web2 Retained")

	n = newNamespace(t)
	for _, release := range [][2]string{{"web", "1"}, {"web2", "2"}, {"web2", "3"}} {
		n.serve(release[0], "web", release[1])
		n.declare(release[1], "requireReplacement: null")
		n.replan()
	}
	n.expect("Deployment/web Deleting")
}

func TestWhatAnEarlierReleaseHeldStaysHeld(t *testing.T) {
	n := midRelease(t, "requireReplacement: true")
	n.serve("web", "web", "1")
	n.serve("web2", "web", "2")
	plan := n.decide()
	web := verdictOf(plan, "Deployment/web")
	plan.ledger.Successors, plan.ledger.Serving = nil, map[string]idSet{web.Kind().String(): {web.nameID()}}
	n.store(plan, nil)
	n.expect("Deployment/web ApprovalRequired")
}

func TestAnOldWorkloadThatStaysKeepsWhatItRunsWith(t *testing.T) {
	n := midRelease(t)
	for _, role := range []string{"web", "db"} {
		n.put("RoleBinding/"+role, "1", "roleRef: {kind: Role, name: "+role+"}, subjects: [{kind: ServiceAccount, name: "+role+"}]")
		n.put("Role/"+role, "1")
		n.put("NetworkPolicy/"+role, "1", "spec: {podSelector: {matchLabels: {role: "+role+"}}}")
		n.put("PodDisruptionBudget/"+role, "1", "spec: {selector: {matchLabels: {role: "+role+"}}}")
		n.put("HorizontalPodAutoscaler/"+role, "1", "spec: {scaleTargetRef: {kind: Deployment, name: "+role+"}}")
		n.serve(role, role, map[string]string{"web": "1", "db": "2"}[role],
			"spec: {template: {metadata: {labels: {role: "+role+"}}, spec: {serviceAccountName: "+role+"}}}")
	}
	n.put("Service/api", "2", selectsWeb)
	n.expect("Deployment/web InUse", "RoleBinding/web InUse", "Role/web InUse", "NetworkPolicy/web InUse", "PodDisruptionBudget/web InUse",
		"HorizontalPodAutoscaler/web InUse",
		"RoleBinding/db Deleting", "NetworkPolicy/db Deleting", "PodDisruptionBudget/db Deleting", "HorizontalPodAutoscaler/db Deleting")
}

func TestARunningJobFinishes(t *testing.T) {
	n := midRelease(t)
	n.put("CronJob/report", "1")
	n.put("Job/migrate", "1", "status: {ready: 1}")
	n.put("Job/stuck", "1", "status: {active: 1}")
	run := "metadata: {" + ownedByRef("batch/v1", "CronJob/report") + "}"
	n.put("Job/report-1", "", run)
	n.expect("CronJob/report WaitingForUsers", "Job/migrate WaitingForUsers", "Job/stuck Deleting")
	n.put("Job/report-1", "", run, "status: {conditions: [{type: Failed, status: 'True'}]}")
	n.expect("CronJob/report Deleting")
}

func TestARenamedVolumePatchWaitsForNoHealthOfItsSuccessor(t *testing.T) {
	const conflict = "status: {counts: {reasons: {Conflict: 1}}, conditions: [{type: Stalled, status: 'True'}]}"
	n := midRelease(t)
	n.put("VolumePatch.upkeep.dev/old", "1", "spec: {volumes: [{name: ca}]}")
	n.put("VolumePatch.upkeep.dev/new", "2", "spec: {volumes: [{name: other}]}", conflict)
	n.expect("VolumePatch/old CurrentVersionFailed")
	n.put("VolumePatch.upkeep.dev/new", "2", "spec: {volumes: [{name: ca}]}", conflict)
	n.expect("VolumePatch/old Deleting")
}
