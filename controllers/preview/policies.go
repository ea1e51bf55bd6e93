package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/pmezard/go-difflib/difflib"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/engine"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
	"upkeep.dev/upkeep/controllers/internal/model/policy"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/plan/reload"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
	"upkeep.dev/upkeep/controllers/reloadpolicy"
	"upkeep.dev/upkeep/controllers/volumepatch"
)

// Item is what would become of one object, or of a target that matches none.
type Item struct {
	v1alpha1.ObjectStatus `json:",inline"`
	// Change means that the manager would restart, reload, patch or delete it.
	Change bool `json:"change"`
	// Diff is a VolumePatch's change to the pod spec, in unified format.
	Diff string `json:"diff,omitempty"`

	// held means that a change is due, and that a gate holds it.
	held bool
}

func itemOf(ref outcome.Ref, o outcome.Outcome, change bool) Item {
	return Item{Change: change, ObjectStatus: v1alpha1.ObjectStatus{
		Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Reason: o.Reason, Message: o.Message,
	}}
}

// reloads says what each policy would do, by Kind/namespace/name. It must be given all that could govern. edit changes the
// view after the policies have had a first evaluation.
func (c *Cluster) reloads(
	ctx context.Context, local []v1alpha1.ReloadPolicy, cluster []v1alpha1.ClusterReloadPolicy, edit func() error,
) (map[string][]Item, error) {
	previewer := reloadpolicy.NewPreviewer(ctx, c.shared, local, cluster)
	if previewer.KeyErr != nil && !apierrors.IsNotFound(previewer.KeyErr) {
		c.warnf("restarts that are already due cannot be shown without the digest key: %v", previewer.KeyErr)
	}
	if _, err := previewer.Preview(ctx); err != nil {
		return nil, err
	}
	if err := edit(); err != nil {
		return nil, err
	}
	after, err := previewer.Preview(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string][]Item{}
	for policy, forecast := range after {
		for i, planned := range forecast.Workloads {
			forecast.Workloads[i].Step = c.forFiles(planned, previewer.KeyErr == nil)
		}
		all[policy.Kind+"/"+policy.Namespace+"/"+policy.Name] = items(forecast)
	}
	return all, nil
}

const byTheseFiles = "the rollout that these files start gives it the current config"

// forFiles corrects a plan for what the planner cannot know: that its changes come from files, and that the caller may lack the key.
func (c *Cluster) forFiles(planned engine.Planned, hasKey bool) rollout.Step {
	w, step := planned.Workload, planned.Step
	noReason := outcome.Done.Because(v1alpha1.ReasonUpToDate, "these files give it no reason to restart")
	switch {
	case w.Annotations[v1alpha1.ReloadRecordAnnotation] == "" && step.Start != nil:
		return rollout.Step{Outcome: outcome.Noted.Because(v1alpha1.ReasonPossiblyStale,
			"these files change its config as it is adopted, and adoption restarts nothing; apply the policy first")}
	case c.repinned[w.Key] && step.Demand != nil:
		// The webhook has pinned the dry run to the sources as they are, and not as the files would leave them.
		return rollout.Step{Outcome: outcome.Reconciling.Because(v1alpha1.ReasonRolling, byTheseFiles)}
	case step.Reason == v1alpha1.ReasonRolling && step.Start == nil && c.assumed[w.Key] != nil:
		step.Message = byTheseFiles
	case step.Reason == v1alpha1.ReasonUnavailable && c.assumed[w.Key] != nil, step.Reason == v1alpha1.ReasonRecording:
		step.Outcome = noReason
	case step.Reason == v1alpha1.ReasonRebaselined && !hasKey:
		step.Outcome = noReason
		// A record says whether pods may be stale, whatever the rules.
		if stale := new(reload.Rules).PossiblyStale(w, c.state.WatchedPods(w).Items, c.state); stale != nil {
			step.Outcome = stale.Outcome()
		}
	}
	return step
}

// volumes says what a patch would do, once the API server has checked each write in a dry run.
// Later calls see the workloads as this patch would leave them.
func (c *Cluster) volumes(ctx context.Context, patch *policy.Policy) ([]Item, error) {
	c.shared.Injection = c.injects(ctx)
	forecast, err := volumepatch.Preview(ctx, c.shared, patch.Object)
	if err != nil {
		return nil, err
	}
	for i, planned := range forecast.Workloads {
		if planned.Start == nil {
			continue
		}
		if refusal := c.dryRun(ctx, planned); refusal != nil {
			forecast.Workloads[i].Start, forecast.Workloads[i].Outcome = nil, engine.Explain(refusal)
		} else if !patch.DryRun && !patch.Suspend {
			if err := c.assumeEdit(ctx, planned.Workload, &planned.Start.Edit); err != nil {
				return nil, fmt.Errorf("%s: %w", planned.Workload.Ref(), err)
			}
		}
	}
	return items(forecast), nil
}

// injects reports whether the cluster has the injection webhook. To a caller who may not see that, it has none.
// OLM registers the webhook even while it is turned off, so that shows nothing.
func (c *Cluster) injects(ctx context.Context) bool {
	var installed admissionv1.MutatingWebhookConfigurationList
	_ = c.client.List(ctx, &installed)
	return slices.ContainsFunc(installed.Items, func(configuration admissionv1.MutatingWebhookConfiguration) bool {
		return configuration.Labels["olm.owner"] == "" && slices.ContainsFunc(configuration.Webhooks, func(w admissionv1.MutatingWebhook) bool {
			return strings.HasSuffix(w.Name, v1alpha1.InjectionWebhook)
		})
	})
}

func (c *Cluster) dryRun(ctx context.Context, planned engine.Planned) error {
	w := planned.Workload
	if c.assumed[w.Key] != nil {
		c.warnf("the API server cannot check the change to %s, which rests on others in these files", w.Ref())
		return nil
	}
	err := engine.DryRun(ctx, c.shared.Writer, w, &planned.Start.Write)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot patch resource") {
		c.warnf("the API server has not checked the change to %s, since you may not patch it", w.Ref())
		return nil
	}
	return err
}

func (c *Cluster) assumeEdit(ctx context.Context, w *workload.Workload, edit *workload.Edit) error {
	object := c.assumed[w.Key]
	if object == nil {
		object = &unstructured.Unstructured{}
		object.SetGroupVersionKind(w.Reference().GroupVersionKind())
		if err := c.client.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Name}, object); err != nil {
			return err
		}
	}
	_, body, patchErr := w.Patch(edit)
	operations, decodeErr := jsonpatch.DecodePatch(body)
	text, err := object.MarshalJSON()
	if err = errors.Join(patchErr, decodeErr, err); err == nil {
		text, err = operations.Apply(text)
	}
	if err = cmp.Or(err, object.UnmarshalJSON(text)); err != nil {
		return err
	}
	return c.assumeWorkload(w.Resource, object)
}

func items(forecast engine.Forecast) []Item {
	var all []Item
	if forecast.Overall != nil {
		all = append(all, itemOf(outcome.Ref{}, *forecast.Overall, false))
	}
	for _, planned := range forecast.Workloads {
		item := itemOf(planned.Workload.Ref(), planned.Outcome, planned.Start != nil)
		item.held = planned.Gate != rollout.Open
		if start := planned.Start; start != nil {
			item.Reason, item.Message = v1alpha1.ReasonRolling, "would "+planned.Demand.Intent+start.Remarks
			if start.Method == rollout.InPlace {
				item.Reason = v1alpha1.ReasonReloading
			}
			if start.Storage != nil {
				item.Diff = diff(&planned.Workload.Storage, start.Storage)
			}
		}
		all = append(all, item)
	}
	for _, item := range forecast.Unmatched {
		all = append(all, itemOf(item.Ref, item.Outcome, false))
	}
	return all
}

func diff(before, after *workload.Storage) string {
	// All of each side is context, so that a mount is never shown without its container.
	a, b := podSpecLines(before, after), podSpecLines(after, before)
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: a, B: b, Context: len(a) + len(b)})
	return text
}

// podSpecLines leaves out the variables that the other side has too, since an owner's may hold secrets.
func podSpecLines(storage, other *workload.Storage) []string {
	type container struct {
		Name   string               `json:"name"`
		Mounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
		Env    []corev1.EnvVar      `json:"env,omitempty"`
	}
	spec := struct {
		Containers []container     `json:"containers,omitempty"`
		Init       []container     `json:"initContainers,omitempty"`
		Volumes    []corev1.Volume `json:"volumes,omitempty"`
	}{Volumes: storage.Volumes}
	for i, c := range storage.Containers {
		env := slices.DeleteFunc(slices.Clone(c.Env), func(v corev1.EnvVar) bool { return slices.Contains(other.Containers[i].Env, v) })
		if c.Init {
			spec.Init = append(spec.Init, container{c.Name, c.Mounts, env})
		} else {
			spec.Containers = append(spec.Containers, container{c.Name, c.Mounts, env})
		}
	}
	text, _ := yaml.Marshal(spec) // API types always encode.
	return slices.Collect(strings.Lines(string(text)))
}
