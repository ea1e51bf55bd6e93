package workload

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

// The built-in kinds with a pod template, and Argo's, which can also restart in place.
var (
	Deployments  = schema.GroupResource{Group: "apps", Resource: "deployments"}
	StatefulSets = schema.GroupResource{Group: "apps", Resource: "statefulsets"}
	DaemonSets   = schema.GroupResource{Group: "apps", Resource: "daemonsets"}
	ReplicaSets  = schema.GroupResource{Group: "apps", Resource: "replicasets"}
	CronJobs     = schema.GroupResource{Group: "batch", Resource: "cronjobs"}
	Jobs         = schema.GroupResource{Group: "batch", Resource: "jobs"}
	ArgoRollouts = schema.GroupResource{Group: "argoproj.io", Resource: "rollouts"}
)

// Kind is a kind of workload, and the path to its pod template.
type Kind struct {
	Resource schema.GroupResource
	Path     []string
}

// A Job and a Pod cannot be changed once they exist, so they can only be given something as they are created. A Pod is its
// own template.
var (
	JobKind = Kind{Jobs, []string{"spec", "template"}}
	PodKind = Kind{Resource: kinds.Pods}
)

// Immutable reports whether a resource is one of those two.
func Immutable(resource schema.GroupResource) bool { return resource == Jobs || resource == kinds.Pods }

// Builtin returns the kinds that need no declaring.
func Builtin() []Kind {
	template := []string{"spec", "template"}
	return []Kind{
		{Deployments, template}, {StatefulSets, template}, {DaemonSets, template}, {ReplicaSets, template},
		{CronJobs, []string{"spec", "jobTemplate", "spec", "template"}},
	}
}

// DeclareAll parses kinds that are each written as plural.group=path.to.template.
func DeclareAll(texts []string) ([]Kind, error) {
	var all []Kind
	for _, text := range texts {
		spelling, dotted, _ := strings.Cut(text, "=")
		kind, err := kinds.Parse(spelling)
		path := strings.Split(strings.TrimPrefix(dotted, "."), ".")
		switch {
		case err != nil || slices.Contains(path, ""):
			return nil, fmt.Errorf("workload kind %q: want plural.group=path.to.template, such as rollouts.argoproj.io=spec.template", text)
		case kind.Name != "":
			return nil, fmt.Errorf("workload kind %q: %s is built in and cannot be declared", text, kind.Name)
		}
		all = append(all, Kind{Resource: kind.Resource(), Path: path})
	}
	return all, nil
}

// Paths returns where each of some kinds has its pod template.
func Paths(declared []Kind) map[schema.GroupResource][]string {
	paths := map[schema.GroupResource][]string{}
	for _, kind := range declared {
		paths[kind.Resource] = kind.Path
	}
	return paths
}
