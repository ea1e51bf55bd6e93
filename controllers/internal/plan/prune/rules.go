package prune

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// The API server fills these in. They are repeated so that a spec without them is no less careful.
const (
	defaultVersionLabel = "version"
	defaultGracePeriod  = 30 * time.Second
	defaultMaxDeletions = 50
	defaultBackupTTL    = 168 * time.Hour
)

// Rules are a PruneSet, parsed.
type Rules struct {
	// Selector matches the objects of every version, backups and history aside, and Stale those that are not current.
	Selector, Stale       labels.Selector
	VersionLabel, Version string

	set             *v1alpha1.PruneSet
	spec            *v1alpha1.PruneSetSpec
	systemNamespace string
	madeByApply     bool
}

// NewRules parses a PruneSet. The system namespace is the manager's own.
func NewRules(set *v1alpha1.PruneSet, systemNamespace string) (*Rules, error) {
	r := &Rules{
		VersionLabel: cmp.Or(set.Spec.VersionLabel, defaultVersionLabel), Version: set.Spec.Version.String(),
		set: set, spec: &set.Spec, systemNamespace: systemNamespace, madeByApply: MadeByApply(set),
	}
	var err error
	if r.Selector, err = metav1.LabelSelectorAsSelector(&set.Spec.Selector); err != nil {
		return nil, fmt.Errorf("spec.selector: %w", err)
	}
	notCurrent, err := labels.NewRequirement(r.VersionLabel, selection.NotEquals, []string{r.Version})
	if err != nil {
		return nil, fmt.Errorf("spec.versionLabel and spec.version: %w", err)
	}
	// The labels are valid ones.
	noBackup, _ := labels.NewRequirement(v1alpha1.BackupLabel, selection.DoesNotExist, nil)
	noHistory, _ := labels.NewRequirement(v1alpha1.HistoryLabel, selection.DoesNotExist, nil)
	r.Selector, r.Stale = r.Selector.DeepCopySelector().Add(*noBackup, *noHistory), r.Selector.Add(*notCurrent)
	return r, nil
}

// BackupTTL is how long a backup lasts, or zero if none is wanted.
func (r *Rules) BackupTTL() time.Duration { return r.spec.BackupTTL.Or(defaultBackupTTL) }

// GracePeriod is how long an object has to be planned before it goes.
func (r *Rules) GracePeriod() time.Duration { return r.spec.GracePeriod.Or(defaultGracePeriod) }

// RequireHealthy reports whether deletions wait for the health of the current version.
func (r *Rules) RequireHealthy() bool { return ptr.Deref(r.spec.RequireHealthy, true) }

func (r *Rules) requireReplacement() bool { return ptr.Deref(r.spec.RequireReplacement, true) }

// declaredAt is when spec.version got its value.
func (r *Rules) declaredAt() moment {
	at := creationOf(r.set)
	if r.set.Generation != 1 {
		at.Second = cmp.Or(setAfterCreation(r.set, func(fields managedFields) fieldSet { return fields.Spec })["f:version"], at.Second)
	}
	return at
}
