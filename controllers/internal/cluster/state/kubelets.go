package state

import (
	"slices"
	"unique"

	"upkeep.dev/upkeep/controllers/internal/model/kinds"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/refs"
)

// NodesUsing returns, sorted, the nodes that have a pod of any owner which names a source.
func (c *Cluster) NodesUsing(namespace string, source refs.Object) (nodes []string) {
	ref := outcome.Ref{Kind: string(source.Kind), Name: source.Name}
	for _, pod := range c.List(kinds.Pods, namespace) {
		if pod.node != (unique.Handle[string]{}) && slices.Contains(pod.User.Uses(), ref) {
			nodes = append(nodes, pod.node.Value())
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// PodsBeforeRotation returns the names of the pods whose mount of a SecretProviderClass lacks its latest rotation.
func (c *Cluster) PodsBeforeRotation(namespace, class string) (pods []string) {
	latest := c.class(namespace, class).Select("")
	for _, status := range c.List(podStatuses, namespace) {
		if m := status.Mounted; m.Name == class && len(latest) > 0 && !slices.Equal(m.Keys, latest) {
			pods = append(pods, m.Pod)
		}
	}
	return pods
}
