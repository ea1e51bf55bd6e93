package state

import (
	"cmp"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// An Argo Rollout with a workloadRef runs the pod template of a Deployment. The view shows the two as one workload,
// under the Deployment's name.

func templateKey(rollout *workload.Workload) workload.Key {
	return workload.Key{Resource: workload.Deployments, Namespace: rollout.Namespace, Name: rollout.TemplateFrom}
}

// runners returns such Rollouts, by their Deployment.
func (c *Cluster) runners(namespace string) map[workload.Key]*workload.Workload {
	if _, declared := c.workloadKind(workload.ArgoRollouts); !declared {
		return nil
	}
	runners := map[workload.Key]*workload.Workload{}
	for _, w := range pick(c.List(workload.ArgoRollouts, namespace), workloadOf) {
		if other := runners[templateKey(w)]; w.TemplateFrom != "" && (other == nil || w.Name < other.Name) {
			runners[templateKey(w)] = w
		}
	}
	return runners
}

func (c *Cluster) templateOf(rollout *workload.Workload) *workload.Workload {
	if rollout.TemplateFrom != "" {
		if o := c.Get(workload.Deployments, rollout.Namespace, rollout.TemplateFrom); o != nil {
			return o.Workload
		}
	}
	return nil
}

// joined returns a workload as the view shows it, which for a Rollout that has been joined to its Deployment is nil.
func (c *Cluster) joined(w *workload.Workload, runners map[workload.Key]*workload.Workload) *workload.Workload {
	if runner := runners[w.Key]; runner != nil {
		return w.RunBy(runner)
	}
	if c.templateOf(w) != nil {
		return nil
	}
	return w
}

// AsJoined returns a workload that is not stored yet with the Rollout, if any, that runs its template.
func (c *Cluster) AsJoined(w *workload.Workload) *workload.Workload {
	return cmp.Or(c.joined(w, c.runners(w.Namespace)), w)
}

// WithPartners adds to some workloads those that each is, or was, joined with.
func (c *Cluster) WithPartners(workloads []*workload.Workload) []*workload.Workload {
	for _, w := range workloads {
		if deployment := c.templateOf(w); deployment != nil {
			workloads = append(workloads, deployment.RunBy(w))
		} else if w.Resource == workload.Deployments {
			if runner := c.runners(w.Namespace)[w.Key]; runner != nil {
				workloads = append(workloads, runner, w.RunBy(runner))
			}
		}
	}
	return workloads
}
