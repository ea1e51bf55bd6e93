package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
)

// setAnnotations removes those that are nil.
func setAnnotations(ctx context.Context, client dynamic.ResourceInterface, name string, annotations map[string]*string) error {
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": annotations}})
	if err == nil {
		_, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return err
}

// dueReasons are those of a workload whose restart is due, and has not begun.
var dueReasons = []string{
	v1alpha1.ReasonDebouncing, v1alpha1.ReasonWaitingForWindow, v1alpha1.ReasonFrozen, v1alpha1.ReasonFlapping, v1alpha1.ReasonHalted,
	v1alpha1.ReasonKnownBad, v1alpha1.ReasonWaitingForCanary, v1alpha1.ReasonWaitingForSlot,
}

// steering is an annotation that holds the present time, and the reasons of the objects that it bears on.
type steering struct {
	annotation, verb string
	reasons          []string
	forPolicies      bool
}

func (p *plugin) now() *cobra.Command {
	reasons := append([]string{v1alpha1.ReasonPossiblyStale, v1alpha1.ReasonSkipped, v1alpha1.ReasonRolledBack}, dueReasons...)
	return p.steer(steering{v1alpha1.NowAnnotation, "goes ahead", reasons, true}, &cobra.Command{
		Use:   "now KIND/NAME",
		Short: "Start what a policy or a workload has due, despite windows, freezes, canaries and halts",
		Long: `Start what a policy or a workload has due, halted, known bad or possibly stale.

It passes windows, freezes, canaries and back-off, but not rollout.maxConcurrent. It does nothing to later changes.`,
		Example: `  kubectl upkeep now reloadpolicy/web
  kubectl upkeep now deployment/web`,
		ValidArgsFunction: p.completeObject(append(policyKindNames(), "deployment")...),
	})
}

func (p *plugin) skip() *cobra.Command {
	reasons := append([]string{v1alpha1.ReasonPaused, v1alpha1.ReasonAccessModeConflict}, dueReasons...)
	return p.steer(steering{v1alpha1.SkipAnnotation, "is skipped", reasons, false}, &cobra.Command{
		Use:               "skip KIND/NAME",
		Short:             "Drop the restart that a workload has due",
		Example:           `  kubectl upkeep skip statefulset/db`,
		ValidArgsFunction: p.completeObject("deployment", "statefulset", "daemonset"),
	})
}

func (p *plugin) steer(s steering, command *cobra.Command) *cobra.Command {
	command.Args = cobra.RangeArgs(1, 2)
	command.RunE = p.connected(func(ctx context.Context, args []string) error {
		mapping, name, err := p.named(args)
		if err != nil {
			return err
		}
		kind := mapping.GroupVersionKind
		isPolicy := kind.Group == v1alpha1.GroupVersion.Group
		if isPolicy && !s.forPolicies || kind.Group == "" {
			return fmt.Errorf("%s cannot be set on a %s; name a workload", s.annotation, kind.Kind)
		}
		// Asked first, since the manager acts at once.
		affected := p.listed(ctx, func(policy standing, o v1alpha1.ObjectStatus) bool {
			its := policy.Kind == kind.Kind && policy.Name == name || o.Kind == kind.Kind && o.Name == name && o.Namespace == p.namespace
			reloads := strings.HasSuffix(policy.Kind, "ReloadPolicy")
			// A VolumePatch that was rolled back waits for a new spec.
			return its && slices.Contains(s.reasons, o.Reason) && (reloads || s.forPolicies && o.Reason != v1alpha1.ReasonRolledBack)
		})
		client := p.client.Resource(mapping.Resource).Namespace(namespaceFor(mapping, p.namespace))
		at, err := clusterTime(ctx, client, name)
		if err == nil {
			err = setAnnotations(ctx, client, name, map[string]*string{s.annotation: new(timestamp(at))})
		}
		if err != nil {
			return err
		}
		time.Sleep(time.Second) // Changes are dated in whole seconds, and the next one in a script must not count as earlier.
		return p.showAffected(affected, s.verb, fmt.Sprintf("%s/%s is annotated %s.", kind.Kind, name, s.annotation))
	})
	return command
}

// clusterTime is the time by the API server's clock, which dates the changes that now and skip bear on. A dry run of a write shows
// it in whole seconds. The local clock is finer, and is used where the two agree.
func clusterTime(ctx context.Context, client dynamic.ResourceInterface, name string) (time.Time, error) {
	const asker = fieldManager + "-clock"
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.RequestedAtAnnotation, timestamp(time.Now()))
	dryRun := metav1.PatchOptions{FieldManager: asker, DryRun: []string{metav1.DryRunAll}}
	object, err := client.Patch(ctx, name, types.MergePatchType, patch, dryRun)
	if err != nil {
		return time.Time{}, err
	}
	local := time.Now()
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == asker && entry.Time != nil && (local.Before(entry.Time.Time) || local.Sub(entry.Time.Time) > 2*time.Second) {
			return entry.Time.Time, nil
		}
	}
	return local, nil
}

func timestamp(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// listed returns some of the objects that the policies' statuses list.
func (p *plugin) listed(ctx context.Context, pick func(standing, v1alpha1.ObjectStatus) bool) (picked []v1alpha1.ObjectStatus) {
	all, _, err := p.allStandings(ctx)
	if err != nil {
		p.warn("cannot tell what this affects: " + err.Error())
	}
	for _, policy := range all {
		for _, o := range policy.Objects {
			if pick(policy, o) {
				picked = append(picked, o)
			}
		}
		if policy.Counts.Total > int64(len(policy.Objects)) && len(picked) >= v1alpha1.MaxListed {
			p.warn(policy.title() + " has more objects than its status lists")
		}
	}
	return picked
}

func (p *plugin) showAffected(affected []v1alpha1.ObjectStatus, verb, heading string) error {
	var rows [][]string
	for _, o := range affected {
		rows = append(rows, []string{"  " + objectTitle(o, p.namespace), verb, p.out.Paint(ui.Faint, "was "+o.Reason)})
	}
	return emit(p, listOf(affected), func() string {
		if len(rows) == 0 {
			return heading + " No policy reports anything waiting.\n"
		}
		return heading + "\n" + ui.Table(rows)
	})
}

func (p *plugin) freeze() *cobra.Command {
	var until, reason string
	command := &cobra.Command{
		Use:   "freeze --until TIME-OR-DURATION [--reason TEXT]",
		Short: "Keep every policy from restarting, patching or deleting for a time",
		Long: `Keep every policy from restarting, patching or deleting in a namespace, or with -A in all, for a time.

What becomes due meanwhile happens when the freeze ends. Rollbacks still happen.`,
		Example: `  kubectl upkeep freeze --until 48h --reason "sales weekend"
  kubectl upkeep freeze -A --until 2030-01-02T09:00:00+01:00`,
		Args: cobra.NoArgs,
		RunE: p.connected(func(ctx context.Context, _ []string) error {
			end, err := parseUntil(until, time.Now())
			if err != nil {
				return err
			}
			annotations := map[string]*string{v1alpha1.FreezeUntilAnnotation: new(timestamp(end)), v1alpha1.FreezeReasonAnnotation: nil}
			if reason != "" {
				annotations[v1alpha1.FreezeReasonAnnotation] = &reason
			}
			reasons := append([]string{v1alpha1.ReasonGracePeriod}, dueReasons...)
			return p.setFreeze(ctx, annotations, "frozen until "+timestamp(end), "is held", reasons)
		}),
	}
	command.Flags().StringVar(&until, "until", "", "The end: a duration such as 90m or 48h, or a time such as 2030-01-02T15:04:05Z")
	command.Flags().StringVar(&reason, "reason", "", "Shown in the status of whatever is held")
	cobra.CheckErr(command.MarkFlagRequired("until"))
	return p.addFreezeFlags(command)
}

func (p *plugin) unfreeze() *cobra.Command {
	return p.addFreezeFlags(&cobra.Command{
		Use:     "unfreeze",
		Short:   "End the freeze of a namespace, or with -A the one for all",
		Example: `  kubectl upkeep unfreeze -n shop`,
		Args:    cobra.NoArgs,
		RunE: p.connected(func(ctx context.Context, _ []string) error {
			none := map[string]*string{v1alpha1.FreezeUntilAnnotation: nil, v1alpha1.FreezeReasonAnnotation: nil}
			return p.setFreeze(ctx, none, "not frozen", "goes ahead, unless another freeze holds it", []string{v1alpha1.ReasonFrozen})
		}),
	})
}

func (p *plugin) addFreezeFlags(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVarP(&p.allNamespaces, "all-namespaces", "A", false, "The freeze on the manager's namespace, which stands for all")
	p.addSystemNamespace(command)
	return command
}

func parseUntil(text string, now time.Time) (time.Time, error) {
	end, err := time.Parse(time.RFC3339, text)
	if length, notDuration := time.ParseDuration(text); notDuration == nil {
		end, err = now.Add(length).Round(time.Second), nil
	}
	if err != nil {
		return end, fmt.Errorf("--until %q: want a duration such as 90m or 48h, or a time with its zone, such as 2030-01-02T15:04:05Z", text)
	} else if !end.After(now) {
		return end, errors.New("--until " + text + " is in the past")
	}
	return end, nil
}

func (p *plugin) setFreeze(ctx context.Context, annotations map[string]*string, state, verb string, reasons []string) error {
	namespace, scope := p.namespace, "Namespace "+p.namespace
	if p.allNamespaces {
		namespace, scope = p.manager.SystemNamespace, "The cluster as a whole"
	}
	affected := p.listed(ctx, func(_ standing, o v1alpha1.ObjectStatus) bool {
		return slices.Contains(reasons, o.Reason) && (p.allNamespaces || o.Namespace == namespace)
	})
	namespaces := p.client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	if err := setAnnotations(ctx, namespaces, namespace, annotations); err != nil {
		return err
	}
	return p.showAffected(affected, verb, fmt.Sprintf("%s is %s.", scope, state))
}
