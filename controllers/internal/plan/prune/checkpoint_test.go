package prune

import (
	"maps"
	"slices"
	"testing"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// restore brings the objects back in reverse order of name, and then the PruneSet.
func (n *namespace) restore() {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(n.objects))) {
		n.restoreObject(name, n.objects[name])
	}
	n.restoreSet()
}

func TestCheckpointV1(t *testing.T) {
	const golden = `v1:{"label":"version","current":"ccc","releases":[{"version":"aaa","wasCurrent":true},{"version":"bbb","wasCurrent":true},` +
		`{"version":"ccc","wasCurrent":true},{"version":"ddd","aheadOf":"ccc"}],"recreated":[15922298379648918378]}`
	n := newNamespace(t)
	n.release("aaa", "keep: 1")
	n.release("bbb")
	n.release("ccc")
	n.prune()
	n.put("ConfigMap/aaa", "aaa")
	n.put("ConfigMap/ddd", "ddd")
	kept := []string{"ConfigMap/aaa Recreated", "ConfigMap/bbb Retained", "ConfigMap/ddd Newer"}
	if got := n.expect(kept...).Checkpoint(); got != golden {
		t.Errorf("got %s", got)
	}

	n.restore()
	n.set.Annotations[v1alpha1.CheckpointAnnotation] = golden
	n.expect(kept...)
	n.declare("ddd")
	n.expect("ConfigMap/aaa Recreated", "ConfigMap/bbb Deleting", "ConfigMap/ccc Retained")
}

func TestRestoreOfAHeldSet(t *testing.T) {
	for _, checkpoint := range []string{"", "v9:?"} {
		n := midRelease(t)
		n.put("ConfigMap/old", "1")
		n.put("ConfigMap/moved", "2")
		n.replan()
		n.put("ConfigMap/moved", "3")
		n.expectHold("VersionMismatch", "ConfigMap/moved")

		if n.restore(); checkpoint != "" {
			n.set.Annotations[v1alpha1.CheckpointAnnotation] = checkpoint
		}
		n.expect("ConfigMap/old ApprovalRequired", "ConfigMap/moved Newer")
		n.release("4")
		n.expect("ConfigMap/old Deleting")
	}
}

func TestTypoAfterARestore(t *testing.T) {
	n := newNamespace(t)
	for _, version := range []string{"1", "10"} {
		n.put("Deployment/web", version)
		n.release(version)
	}
	n.restore()
	n.replan()
	n.declare("1")
	n.expectHold("VersionMismatch", "only leftovers")
}
