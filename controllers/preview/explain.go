package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/drift"
	"upkeep.dev/upkeep/controllers/internal/plan/prune"
)

// Explanation is how config reaches one workload, or whom one source reaches.
type Explanation struct {
	// Subject is Kind/name. For a pod or ReplicaSet that has a controller, it is the workload above it.
	Subject string `json:"subject"`
	// Source is true for a ConfigMap or Secret, whose Links are its users. Those of a workload are its sources.
	Source bool `json:"source"`
	// Policy governs the workload, and Status is what that reports of it.
	Policy string                 `json:"policy,omitempty"`
	Status *v1alpha1.ObjectStatus `json:"status,omitempty"`
	// Notes are about the subject as a whole.
	Notes []string `json:"notes,omitempty"`
	Links []Link   `json:"links"`
}

// Link is the other end of some uses.
type Link struct {
	// Object is Kind/name.
	Object string `json:"object"`
	// Notes say what is missing or stale.
	Notes []string `json:"notes,omitempty"`
	Uses  []Use    `json:"uses"`
}

// Use is one way in which a source is consumed.
type Use struct {
	// Key is empty for all keys.
	Key     string  `json:"key,omitempty"`
	Via     string  `json:"via"`
	Arrival Arrival `json:"arrival"`
	Message string  `json:"message"`
}

// Explain tells of a workload, Pod, Job, ConfigMap or Secret.
func (c *Cluster) Explain(ctx context.Context, kind schema.GroupVersionKind, name client.ObjectKey) (*Explanation, error) {
	if c.secretsErr != nil {
		c.warnf("you may not list Secrets, so it is not known whether they exist or have changed")
	}
	consumers, _, err := c.consumers(ctx)
	if err == nil && slices.ContainsFunc(consumers, func(u *consumer) bool { return len(u.pinsInForce(c.state)) > 0 }) {
		c.revisions, err = c.pinnedRevisions(ctx)
	}
	if err != nil {
		return nil, err
	}
	if kind.Group == "" && isSource(kind.Kind) {
		return c.explainSource(ctx, name.Namespace, refs.Object{Kind: refs.Kind(kind.Kind), Name: name.Name}, consumers)
	}
	// Owners can form a circle, and no real chain is as long as this.
	for range 8 {
		ref := outcome.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: name.Namespace, Name: name.Name}
		if at := slices.IndexFunc(consumers, func(u *consumer) bool { return u.is(ref) }); at >= 0 {
			return c.explainConsumer(consumers[at]), nil
		}
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(kind)
		if err := c.client.Get(ctx, name, object); err != nil {
			return nil, err
		}
		owner := metav1.GetControllerOf(object)
		if owner == nil {
			break
		}
		kind, name.Name = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), owner.Name
	}
	return nil, fmt.Errorf("%s/%s is not a running workload, a ConfigMap or a Secret; "+
		"if it has a pod template, declare it with --workload-kind", kind.Kind, name.Name)
}

func (c *Cluster) explainConsumer(u *consumer) *Explanation {
	e := &Explanation{Subject: u.ref.String(), Policy: u.policy.String()}
	for _, listed := range u.listed {
		if u.ref == (outcome.Ref{Group: listed.Group, Kind: listed.Kind, Namespace: listed.Namespace, Name: listed.Name}) {
			e.Status = &listed
		}
	}
	objects := slices.Clone(u.included)
	for _, use := range u.uses {
		if use.Kind != refs.ServiceAccount && use.Kind != refs.Claim {
			objects = append(objects, use.Object)
		}
	}
	slices.SortFunc(objects, func(a, b refs.Object) int { return refOf(a).Compare(refOf(b)) })
	for _, object := range slices.Compact(objects) {
		if link := c.link(u, object); len(link.Uses) > 0 {
			link.Object = object.String()
			e.Links = append(e.Links, link)
		}
	}
	return e
}

func refOf(object refs.Object) outcome.Ref {
	return outcome.Ref{Kind: string(object.Kind), Name: object.Name}
}

func (c *Cluster) explainSource(ctx context.Context, namespace string, object refs.Object, consumers []*consumer) (*Explanation, error) {
	e := &Explanation{Subject: object.String(), Source: true}
	for _, u := range consumers {
		if link := c.link(u, object); u.ref.Namespace == namespace && len(link.Uses) > 0 {
			link.Object = u.ref.String()
			e.Links = append(e.Links, link)
		}
	}
	err := c.eachBystander(ctx, func(bystander client.Object, user *prune.User) {
		if bystander.GetNamespace() == namespace && slices.Contains(user.Uses(), refOf(object)) {
			use := Use{Via: refs.Named.String(), Arrival: ArrivesNowhere, Message: "nothing to restart"}
			e.Links = append(e.Links, Link{Object: user.Describe(), Uses: []Use{use}})
		}
	})
	if c.knows(object) && c.state.Source(namespace, object) == nil {
		if len(e.Links) == 0 {
			return nil, fmt.Errorf("%s does not exist in namespace %s, and nothing there names it", object, namespace)
		}
		e.Notes = append(e.Notes, "does not exist")
	}
	return e, err
}

// eachBystander visits what names sources but runs no pods: Ingresses, ServiceAccounts and rollback history.
func (c *Cluster) eachBystander(ctx context.Context, visit func(client.Object, *prune.User)) (err error) {
	resources := []schema.GroupResource{networkingv1.Resource("ingresses"), corev1.Resource("serviceaccounts"), workload.ReplicaSets}
	for _, resource := range resources {
		err = errors.Join(err, c.each(ctx, resource, func(object client.Object) {
			if o := c.state.Project(resource, object); resource != workload.ReplicaSets || o.User.IsHistory() {
				visit(object, o.User)
			}
		}))
	}
	return err
}

// knows reports whether the view would have the object if it existed.
func (c *Cluster) knows(object refs.Object) bool {
	return object.Kind == refs.ConfigMap || object.Kind == refs.Claim || object.Kind == refs.Secret && c.secretsErr == nil
}

// link describes how a consumer uses one source. It has no Uses if it does not.
func (c *Cluster) link(u *consumer, object refs.Object) (link Link) {
	src := c.state.Source(u.ref.Namespace, object)
	uses := slices.DeleteFunc(slices.Clone(u.uses), func(use refs.Use) bool { return use.Object != object })
	if c.knows(object) {
		link.Notes = config.Lacking(c.state, u.ref.Namespace, uses)
	}
	consumed := slices.ContainsFunc(uses, func(use refs.Use) bool { return use.Via != refs.Named })
	for _, use := range uses {
		described := Use{Key: use.Key, Via: use.Via.String()}
		described.Arrival, described.Message = u.arrival(use, c.state)
		if (use.Via != refs.Named || !consumed) && !slices.Contains(link.Uses, described) {
			link.Uses = append(link.Uses, described)
		}
	}
	if slices.Contains(u.included, object) && !u.spec.Suspend {
		included := Use{Via: "sources.include"}
		included.Arrival, included.Message = u.delivery(refs.Use{Object: object}, c.state)
		link.Uses = append(link.Uses, included)
	}
	if u.workload != nil && u.pins(object, c.state) {
		link.Notes = append(link.Notes, c.describeRevisions(u.workload, object)...)
	}
	if u.stale != nil && slices.Contains(u.stale.Sources, object.String()) {
		link.Notes = append(link.Notes, v1alpha1.ReasonPossiblyStale+": "+u.stale.Outcome().Message)
	}
	if src == nil || u.workload == nil || !slices.ContainsFunc(link.Uses, func(use Use) bool { return use.Arrival == ArrivesNever }) {
		return link
	}
	pods := slices.DeleteFunc(c.state.WatchedPods(u.workload).Items, func(pod workload.Pod) bool { return pod.Terminating })
	if older := drift.StartedBefore(pods, src, ""); older > 0 {
		link.Notes = append(link.Notes, fmt.Sprintf("%s was written after %d of %d pods started, which may have its old values",
			object, older, len(pods)))
	}
	return link
}
