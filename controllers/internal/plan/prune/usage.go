package prune

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

var (
	// listedInFull are the kinds of which every object is among the users, so an owner that is not has gone.
	listedInFull = []schema.GroupKind{
		{Kind: "ReplicationController"},
		{Group: "apps", Kind: "DaemonSet"}, {Group: "apps", Kind: "Deployment"},
		{Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "StatefulSet"},
		{Group: "batch", Kind: "CronJob"}, {Group: "batch", Kind: "Job"},
	}
	// stamped are the kinds whose labels and annotations are stale copies of their owner's.
	stamped = []schema.GroupKind{
		podKind, {Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "ControllerRevision"},
		{Group: "batch", Kind: "Job"}, {Group: "discovery.k8s.io", Kind: "EndpointSlice"},
	}
)

// usage is the graph of who owns and who uses whom.
type usage struct {
	world World
	// namespace is the PruneSet's.
	namespace string
	nodes     map[types.UID]*Node
	byRef     map[outcome.Ref]*Member
	planned   map[types.UID]*Verdict
	// needed has the objects that were taken out of the plan.
	needed map[types.UID]bool
}

// spareUsed takes out of the plan whatever something that stays needs.
func (u *usage) spareUsed(h *history) {
	u.spareShared(h.Rules)
	u.spareOwners(h.Rules)
	// What is spared stays, and may in turn need something else.
	for before := -1; before != len(u.planned); {
		before = len(u.planned)
		if u.spareReferred(); before == len(u.planned) {
			u.spareLastBackends()
			u.spareCompanions(h)
		}
	}
}

// firstUsers returns a user of each object that has any. Those of a planned object are going too. A running Job counts as
// using itself and its CronJob.
func (u *usage) firstUsers() map[types.UID]*User {
	first := map[types.UID]*User{}
	for _, user := range slices.Backward(u.world.Users) {
		for _, o := range u.usedBy(user) {
			first[o.UID] = user
		}
		if user.running {
			for _, uid := range append(u.ancestors(user.Node), user.UID) {
				first[uid] = user
			}
		}
	}
	return first
}

// Unused returns the objects that nothing uses or owns, and that are neither marked nor the system's own.
func (r *Rules) Unused(world World) []*Member {
	users := newUsage(&Plan{}, r.set.Namespace, world).firstUsers()
	return slices.DeleteFunc(slices.Clone(world.Objects), func(o *Member) bool {
		return users[o.UID] != nil || o.terminating() || cmp.Or(ownedBy(o), r.belongsTo(o), r.markedBy(o)) != ""
	})
}

func newUsage(p *Plan, namespace string, world World) *usage {
	u := &usage{
		world: world, namespace: namespace, needed: map[types.UID]bool{},
		nodes: map[types.UID]*Node{}, byRef: map[outcome.Ref]*Member{}, planned: map[types.UID]*Verdict{},
	}
	for _, o := range world.Objects {
		u.nodes[o.UID], u.byRef[o.Ref] = &o.Node, o
	}
	for _, user := range world.Users {
		u.nodes[user.UID] = user.Node
	}
	for _, v := range p.Verdicts {
		if v.Planned {
			u.planned[v.UID] = v
		}
	}
	return u
}

// spare takes an object out of the plan, if it is in it.
func (u *usage) spare(uid types.UID, reason, message string) {
	if v := u.planned[uid]; v != nil {
		v.Planned, v.Outcome = false, outcome.Done.Because(reason, message)
		delete(u.planned, uid)
		u.needed[uid] = true
	}
}

// spareShared keeps what is current in another PruneSet.
func (u *usage) spareShared(rules *Rules) {
	for _, user := range u.world.Users {
		if user.isCurrent == nil || user.Ref.Name == rules.set.Name {
			continue
		}
		for uid, v := range u.planned {
			if user.isCurrent(v.Member) {
				u.spare(uid, v1alpha1.ReasonShared, fmt.Sprintf("is current in %s", user.Ref))
			}
		}
	}
}

// spareOwners keeps what the garbage collector would follow to something that must stay.
func (u *usage) spareOwners(rules *Rules) {
	for _, user := range u.world.Users {
		ephemeral := slices.ContainsFunc(user.Owners, func(o Owner) bool { return kindOf(o.Ref) == podKind })
		if user.Kind() == claimKind && !ephemeral && !rules.spec.DeleteClaims {
			for _, owner := range u.ancestors(user.Node) {
				u.spare(owner, v1alpha1.ReasonHoldsData,
					fmt.Sprintf("owns %s, whose data would be lost; set spec.deleteClaims to let it go", user.Ref))
			}
		}
	}
	for _, o := range u.world.Objects {
		if len(o.Owners) > 0 && !slices.Contains(stamped, o.Kind()) && (o.Version == rules.Version || rules.markedBy(o) != "") {
			for _, owner := range u.ancestors(&o.Node) {
				u.spare(owner, v1alpha1.ReasonInUse, fmt.Sprintf("owns %s, which is current or marked to be kept", o.Ref))
			}
		}
	}
}

func (u *usage) spareReferred() {
	for _, user := range u.world.Users {
		used := u.usedBy(user)
		if len(used) == 0 || u.leaves(user.Node) {
			continue
		}
		name := user.Describe()
		if user.home != "" && user.home != u.namespace {
			name += " in " + user.home
		}
		for _, o := range used {
			u.spare(o.UID, v1alpha1.ReasonInUse, "used by "+name)
			for _, owner := range u.ancestors(&o.Node) {
				u.spare(owner, v1alpha1.ReasonInUse, fmt.Sprintf("owns %s, which is used by %s", o.Ref, name))
			}
		}
	}
}

// spareLastBackends keeps the workloads without which a Service that stays would have no ready pod. An old Service
// that stays only because it is in use, as by a webhook, keeps its workloads also while none of their pods is ready.
func (u *usage) spareLastBackends() {
	for _, service := range u.world.Users {
		if service.backends == nil || u.leaves(service.Node) {
			continue
		}
		pods, why := u.backends(service, true), "the only ready backend of "
		if len(pods) == 0 && u.needed[service.UID] {
			pods, why = u.backends(service, false), "the only backend of "
		}
		if slices.ContainsFunc(pods, func(pod *Node) bool { return !u.leaves(pod) }) {
			continue
		}
		for _, pod := range pods {
			for _, uid := range append(u.ancestors(pod), pod.UID) {
				u.spare(uid, v1alpha1.ReasonInUse, why+service.Ref.String())
			}
		}
	}
}

// spareCompanions keeps, for each old workload that stays, what it had to run with: the RoleBindings of its ServiceAccount, the
// NetworkPolicies and disruption budgets of its pods, and its autoscaler. A current workload has what its release says.
func (u *usage) spareCompanions(h *history) {
	place := func(o *Member) int {
		return slices.IndexFunc(h.ledger.Releases, func(r *release) bool { return r.Version == o.Version })
	}
	bound := map[types.UID][]outcome.Ref{}
	for _, user := range u.world.Users {
		if user.Ref.Kind == "RoleBinding" && u.planned[user.UID] != nil {
			bound[user.UID] = user.Uses()
		}
	}
	for _, kept := range u.world.Objects {
		work := kept.work()
		ended := work.idle && (kept.Kind() == jobKind || kept.Kind() == podKind)
		if work.role != runsImages || ended || !h.released(kept) || kept.Version == h.Version || u.planned[kept.UID] != nil {
			continue
		}
		for uid, v := range u.planned {
			its := v.work()
			serves := its.selector != nil && v.Kind() != serviceKind && its.selector.Matches(work.podLabels) ||
				its.scales == outcome.Ref{Kind: kept.Ref.Kind, Name: kept.Ref.Name} ||
				slices.Contains(bound[uid], outcome.Ref{Kind: "ServiceAccount", Name: work.account})
			if serves && place(v.Member) >= place(kept) { // One that left the manifests earlier was not meant for it.
				u.spare(uid, v1alpha1.ReasonInUse, "serves "+kept.Ref.String()+", which stays")
			}
		}
	}
}

// backends returns the ready pods that a Service selects, or else the unready ones.
func (u *usage) backends(service *User, ready bool) (pods []*Node) {
	for _, pod := range u.world.Users {
		if pod.podLabels != "" && pod.ready == ready && service.backends.Matches(pod.podLabels) {
			pods = append(pods, pod.Node)
		}
	}
	return pods
}

func (u *usage) usedBy(user *User) (used []*Member) {
	if user.namespaces != nil && !user.namespaces.Matches(u.world.Namespace) {
		return nil
	}
	for _, ref := range user.Uses() {
		if ref.Namespace == u.namespace {
			ref.Namespace = ""
		}
		if o := u.byRef[ref]; o != nil {
			used = append(used, o)
		}
	}
	for _, matches := range user.patterns {
		for _, o := range u.world.Objects {
			if matches(o) {
				used = append(used, o)
			}
		}
	}
	return used
}

// leaves reports whether an object will be gone once the plan is carried out.
// An owner of which nothing is known stays, and so does a circle of owners.
func (u *usage) leaves(node *Node) bool {
	visited := map[types.UID]bool{}
	var leaves func(*Node) bool
	leaves = func(node *Node) bool {
		if u.planned[node.UID] != nil || node.terminating() {
			return true
		}
		if answer, again := visited[node.UID]; again || len(node.Owners) == 0 {
			return answer
		}
		visited[node.UID] = false
		visited[node.UID] = !slices.ContainsFunc(node.Owners, func(owner Owner) bool {
			if known := u.nodes[owner.UID]; known != nil {
				return !leaves(known)
			}
			return !slices.Contains(listedInFull, kindOf(owner.Ref))
		})
		return visited[node.UID]
	}
	return leaves(node)
}

// maxAncestors bounds each walk up the graph of owners.
const maxAncestors = 500

// ancestors returns an object's owners and theirs, nearest first. It stops at one more than maxAncestors.
func (u *usage) ancestors(node *Node) (found []types.UID) {
	seen := map[types.UID]bool{}
	for queue := slices.Clone(node.Owners); len(queue) > 0 && len(found) <= maxAncestors; queue = queue[1:] {
		uid := queue[0].UID
		if known := u.nodes[uid]; known != nil && !seen[uid] {
			found, queue, seen[uid] = append(found, uid), append(queue, known.Owners...), true
		}
	}
	return found
}

// tangled returns an object that has more ancestors than can be followed, or nil.
func (u *usage) tangled() *Node {
	var nodes []*Node
	for _, o := range u.world.Objects {
		nodes = append(nodes, &o.Node)
	}
	for _, user := range u.world.Users {
		nodes = append(nodes, user.Node)
	}
	if at := slices.IndexFunc(nodes, func(node *Node) bool { return len(u.ancestors(node)) > maxAncestors }); at >= 0 {
		return nodes[at]
	}
	return nil
}

// topOwner names the workload above a pod, or the pod itself.
func (u *usage) topOwner(pod *Node) outcome.Ref {
	if all := u.ancestors(pod); len(all) > 0 {
		return u.nodes[all[len(all)-1]].Ref
	}
	return pod.Ref
}
