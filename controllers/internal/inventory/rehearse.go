package inventory

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/controllers/internal/workload"
)

// Rehearsal is the API server's answer to a dry run.
type Rehearsal struct {
	// Workload is what would be stored.
	Workload *workload.Workload
	// PodSecurity is a warning that the pods would be refused, though the workload is not.
	PodSecurity string
}

// Rehearse has the API server check an edit without storing it. The client must have Warnings as its handler.
func (inv *Inventory) Rehearse(ctx context.Context, w *workload.Workload, edit *workload.Edit) (*Rehearsal, error) {
	return inv.dryRun(ctx, w, edit, w.Patch)
}

// RehearseUntracked is Rehearse at little over half the cost to the API server, which is spared working out who
// would own each field. Admission sees the workload without managedFields, and may refuse it for that alone.
func (inv *Inventory) RehearseUntracked(ctx context.Context, w *workload.Workload, edit *workload.Edit) (*Rehearsal, error) {
	return inv.dryRun(ctx, w, edit, w.UntrackedPatch)
}

func (inv *Inventory) dryRun(ctx context.Context, w *workload.Workload, edit *workload.Edit, render renderer) (*Rehearsal, error) {
	rehearsal := &Rehearsal{}
	object, err := inv.patch(context.WithValue(ctx, rehearsalKey{}, rehearsal), w, edit, render,
		client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	if err != nil {
		return nil, err
	}
	rehearsal.Workload = inv.workloads[w.Resource].Project(object)
	return rehearsal, nil
}

type rehearsalKey struct{}

// Warnings passes the API server's warnings to the Rehearsal that asked for them.
type Warnings struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (Warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if rehearsal, ok := ctx.Value(rehearsalKey{}).(*Rehearsal); ok && strings.Contains(text, "PodSecurity") {
		rehearsal.PodSecurity = text
		return
	}
	log.FromContext(ctx).V(1).Info("The API server warns", "warning", text)
}
