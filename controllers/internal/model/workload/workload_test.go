package workload_test

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

func TestTemplateVersionIsKnownOnlyIfEveryPodWillBeNew(t *testing.T) {
	type event struct {
		generation int64
		template   string
		// state is how far the controller is: "" for not at all, "rolling" or "done".
		state string
	}
	for name, test := range map[string]struct {
		events []event
		// born is the event, counted from 1, after which all pods start. 0 is unknown.
		born uint64
	}{
		"a new workload":                      {[]event{{1, "a", ""}, {1, "a", "done"}}, 1},
		"found running":                       {[]event{{1, "a", "done"}}, 0},
		"a new template":                      {[]event{{4, "a", "done"}, {5, "b", ""}, {5, "b", "rolling"}}, 2},
		"scaled":                              {[]event{{4, "a", "done"}, {5, "a", ""}}, 0},
		"seen only after the controller":      {[]event{{4, "a", "done"}, {5, "b", "rolling"}}, 0},
		"after a gap in the watch":            {[]event{{4, "a", "done"}, {6, "b", ""}}, 0},
		"back to a template that has pods":    {[]event{{4, "a", "done"}, {5, "b", ""}, {5, "b", "rolling"}, {6, "a", ""}}, 0},
		"back to a template that has no pods": {[]event{{4, "a", "done"}, {5, "b", ""}, {5, "b", "done"}, {6, "a", ""}}, 4},
		"found in mid-rollout":                {[]event{{4, "a", "rolling"}, {5, "b", ""}}, 0},
	} {
		var previous *workload.Workload
		for i, e := range test.events {
			next := &workload.Workload{ResourceVersion: strconv.Itoa(i + 1), Generation: e.generation, Template: e.template}
			next.Observed, next.Total, next.Updated = e.state != "", 1, 1
			if e.state == "rolling" {
				next.Total = 2
			}
			workload.Inherit(previous, next, time.Time{})
			previous = next
		}
		NewWithT(t).Expect(previous.TemplateVersion).To(Equal(test.born), name)
	}
}

func TestADeclaredKindIsRolledOutWhenItsStatusSaysSo(t *testing.T) {
	kinds, err := workload.DeclareAll([]string{"widgets.example.com=spec.pod"})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	const counts = "replicas: 2, updatedReplicas: 2, availableReplicas: 2"
	for status, want := range map[string]bool{
		"":                                   true,
		"observedGeneration: '3', " + counts: true,
		"observedGeneration: 2, " + counts:   false,
		"phase: Progressing, " + counts:      false,
		"phase: {unexpected: type}":          true,
		"replicas: 3, updatedReplicas: 2, readyReplicas: 3": false,
		"replicas: 2, updatedReplicas: 2":                   false,
		"conditions: [{type: Ready, status: Unknown}]":      false,
		"conditions: [{type: Ready, status: 'True'}]":       true,
	} {
		g := NewWithT(t)
		var object unstructured.Unstructured
		g.Expect(yaml.Unmarshal([]byte("{apiVersion: example.com/v1, kind: Widget, metadata: {generation: 3}, "+
			"spec: {replicas: 2, pod: {spec: {containers: [{name: main}]}}}, status: {"+status+"}}"), &object)).To(Succeed())
		g.Expect(workload.Of(kinds[0], &object).RolledOut()).To(Equal(want), status)

		unstructured.RemoveNestedField(object.Object, "spec", "pod")
		g.Expect(workload.Of(kinds[0], &object).Inert).To(ContainSubstring("no pod template at spec.pod"))
	}
}

func TestBadDeclarationsAreRefused(t *testing.T) {
	for _, text := range []string{"", "widgets=spec.template", "widgets.example.com", "widgets.example.com=spec..template", "jobs.batch=spec.template"} {
		_, err := workload.DeclareAll([]string{text})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(strconv.Quote(text))))
	}
}
