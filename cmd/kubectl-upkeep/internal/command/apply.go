package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/manifest"
)

// applyManager owns what apply wrote, and nothing else, so that the next apply removes exactly what has left the files.
const applyManager = "upkeep-apply"

type applyOptions struct {
	input         manifest.Input
	name, version string
	wait, dryRun  bool
	timeout       time.Duration
}

func (p *plugin) apply() *cobra.Command {
	var o applyOptions
	command := &cobra.Command{
		Use:   "apply --name SET --version VERSION (-f FILE | -k DIR)",
		Short: "Apply a release, and have what earlier ones left behind pruned",
		Long: `Label the objects with the set and the version, apply them, and then create or bump the PruneSet.

Selectors and pod templates are not labelled. If any object fails to apply, the PruneSet is not bumped.`,
		Example: `  kubectl upkeep apply --name shop --version 2 -f manifests/ --wait
  kubectl upkeep apply --name shop --version "$(git rev-parse --short HEAD)" -k overlays/production`,
		Args: cobra.NoArgs,
		RunE: p.connected(func(ctx context.Context, _ []string) error { return p.runApply(ctx, o) }),
	}
	addInput(command, &o.input)
	command.Flags().StringVar(&o.name, "name", "", "The name of the set, and of its PruneSet")
	command.Flags().StringVar(&o.version, "version", "", "The version of this release: a number, a semantic version or a commit hash")
	command.Flags().BoolVar(&o.wait, "wait", false, "Wait until the old objects are gone")
	command.Flags().BoolVar(&o.dryRun, "dry-run", false, "Show what this release would prune, and change nothing")
	addTimeout(command, &o.timeout)
	p.addManagerFlags(command)
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("name"), command.MarkFlagRequired("version")))
	return command
}

func (o applyOptions) check() error {
	if faults := append(validation.IsDNS1123Subdomain(o.name), validation.IsValidLabelValue(o.name)...); len(faults) > 0 {
		return fmt.Errorf("--name %q: %s", o.name, faults[0])
	}
	if faults := validation.IsValidLabelValue(o.version); o.version == "" || len(faults) > 0 {
		return fmt.Errorf("--version %q: must be a label value of 1 to 63 letters, digits, '-', '_' and '.'", o.version)
	}
	return nil
}

// application is one run of apply.
type application struct {
	*plugin
	done []v1alpha1.ObjectStatus
}

func (p *plugin) runApply(ctx context.Context, o applyOptions) error {
	if err := o.check(); err != nil {
		return err
	}
	objects, err := p.read(o.input)
	if err != nil {
		return err
	}
	r, err := p.prepareRelease(ctx, o, objects)
	if err != nil {
		return fmt.Errorf("%w\nNothing was applied", err)
	}
	if o.dryRun {
		return p.planRelease(ctx, r)
	}
	a := &application{plugin: p}
	if err := a.release(ctx, r); err != nil {
		return fmt.Errorf("%w\nPruneSet/%s was not moved to version %s, so nothing is pruned for it", err, o.name, o.version)
	}
	if o.wait {
		_, err = p.awaitReady(ctx, pruneSets, o.name, o.timeout)
	}
	return errors.Join(err, emit(p, listOf(a.done), noText))
}

// planRelease shows the plan of the PruneSet as the API server would store it, settings and all.
func (p *plugin) planRelease(ctx context.Context, r *release) error {
	set, err := send(ctx, p.policies(pruneSets), r.set.Unstructured, metav1.DryRunAll)
	if err != nil {
		return r.set.Fault(err)
	}
	drafts := []*unstructured.Unstructured{set}
	for _, o := range r.objects {
		drafts = append(drafts, o.Unstructured)
	}
	_, err = p.showPlan(ctx, drafts)
	return err
}

func (a *application) release(ctx context.Context, r *release) error {
	// A dry run comes first, so that a refusal does not leave a release applied but undeclared. A namespace has to exist for that.
	rest := slices.IndexFunc(r.objects, func(o placed) bool { return o.GetKind() != "Namespace" })
	if err := a.applyAll(ctx, r.objects[:rest]); err != nil {
		return err
	}
	if _, err := send(ctx, a.policies(pruneSets), r.set.Unstructured, metav1.DryRunAll); err != nil {
		return r.set.Fault(explainAbsence(err))
	}
	if err := a.applyAll(ctx, r.objects[rest:]); err != nil {
		return err
	}
	return a.applyAll(ctx, []placed{{r.set, pruneSets.resource(), false}})
}

// applyAll goes on after a failure, as kubectl does.
func (a *application) applyAll(ctx context.Context, objects []placed) error {
	var faults []error
	for _, o := range objects {
		result, err := a.applyOne(ctx, o)
		if err != nil {
			faults = append(faults, o.Fault(err))
		} else {
			a.report().Printf("%s %s\n", o.Name(), strings.ToLower(result))
			a.done = append(a.done, statusOf(o.Unstructured, result, ""))
		}
		if ctx.Err() != nil {
			return errors.Join(append(faults, ctx.Err())...)
		}
	}
	return errors.Join(faults...)
}

func statusOf(o *unstructured.Unstructured, reason, message string) v1alpha1.ObjectStatus {
	return v1alpha1.ObjectStatus{
		Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), Reason: reason, Message: message,
	}
}

func (a *application) applyOne(ctx context.Context, o placed) (result string, err error) {
	client := a.client.Resource(o.resource).Namespace(o.GetNamespace())
	if o.newKind {
		awaitServed(ctx, client)
	}
	var before *unstructured.Unstructured
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if before, err = client.Get(ctx, o.GetName(), metav1.GetOptions{}); err != nil {
			return err
		}
		return takeOverFromKubectl(ctx, client, before)
	})
	existed := !apierrors.IsNotFound(err)
	if existed && err != nil {
		return "", err
	}
	switch after, err := send(ctx, client, o.Unstructured); {
	case err != nil:
		return "", err
	case after.GetDeletionTimestamp() != nil:
		return "", errors.New("it is being deleted; apply again once it is gone")
	case !existed:
		return "Created", nil
	case after.GetResourceVersion() == before.GetResourceVersion():
		return "Unchanged", nil
	}
	return "Configured", nil
}

// send applies on the server. The files win conflicts, as they do with kubectl's own default.
func send(
	ctx context.Context, client dynamic.ResourceInterface, o *unstructured.Unstructured, dryRun ...string,
) (*unstructured.Unstructured, error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return client.Patch(ctx, o.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{
		FieldManager: applyManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
}

// takeOverFromKubectl claims what a client-side kubectl apply set. Otherwise a field that has since left the files would stay.
func takeOverFromKubectl(ctx context.Context, client dynamic.ResourceInterface, live *unstructured.Unstructured) error {
	if live.GetKind() == pruneSets.name {
		return nil // The settings of a PruneSet that was written by hand must survive a bump.
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New("kubectl-client-side-apply"), applyManager)
	if err == nil && patch != nil {
		_, err = client.Patch(ctx, live.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// awaitServed gives a CRD of this same release a moment to take effect.
func awaitServed(ctx context.Context, client dynamic.ResourceInterface) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; sleep(ctx, pace) {
		if _, err := client.List(ctx, metav1.ListOptions{Limit: 1}); !apierrors.IsNotFound(err) {
			return
		}
	}
}

// mappingAmong resolves a kind by the cluster, or else by a CRD among the objects.
func (p *plugin) mappingAmong(objects []manifest.Object, kind schema.GroupVersionKind) (mapping *meta.RESTMapping, isNew bool, err error) {
	if mapping, err = p.mapper.RESTMapping(kind.GroupKind(), kind.Version); !meta.IsNoMatchError(err) {
		return mapping, false, err
	}
	for _, crd := range objects {
		field := func(path ...string) string {
			value, _, _ := unstructured.NestedString(crd.Object, append([]string{"spec"}, path...)...)
			return value
		}
		if crd.GetKind() == "CustomResourceDefinition" && field("group") == kind.Group && field("names", "kind") == kind.Kind {
			mapping = &meta.RESTMapping{Resource: kind.GroupVersion().WithResource(field("names", "plural")), Scope: meta.RESTScopeNamespace}
			if field("scope") == "Cluster" {
				mapping.Scope = meta.RESTScopeRoot
			}
			return mapping, true, nil
		}
	}
	return nil, false, err
}
