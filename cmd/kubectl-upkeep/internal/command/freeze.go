package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
)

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
			return p.setFreeze(ctx, annotations, "frozen until "+timestamp(end), "is held", due|condemned)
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
			return p.setFreeze(ctx, none, "not frozen", "goes ahead, unless another freeze holds it", frozen)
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

func (p *plugin) setFreeze(ctx context.Context, annotations map[string]*string, state, verb string, affects trait) error {
	namespace, scope := p.namespace, "Namespace "+p.namespace
	if p.allNamespaces {
		namespace, scope = p.manager.SystemNamespace, "The cluster as a whole"
	}
	affected := p.listed(ctx, func(o v1alpha1.ObjectStatus) bool {
		return affects.in(o.Reason) && (p.allNamespaces || o.Namespace == namespace)
	})
	namespaces := p.client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	if err := setAnnotations(ctx, namespaces, namespace, annotations); err != nil {
		return err
	}
	return p.showAffected(affected, verb, fmt.Sprintf("%s is %s.", scope, state))
}

// listed returns some of the objects that the policies' statuses list.
func (p *plugin) listed(ctx context.Context, pick func(v1alpha1.ObjectStatus) bool) (picked []v1alpha1.ObjectStatus) {
	all, _, err := p.allStandings(ctx)
	if err != nil {
		p.warn("cannot tell what this affects: " + err.Error())
	}
	for _, policy := range all {
		for _, o := range policy.Objects {
			if pick(o) {
				picked = append(picked, o)
			}
		}
		if policy.Counts.Total > int64(len(policy.Objects)) && len(picked) >= v1alpha1.MaxListed {
			p.warn(policy.title() + " has more objects than its status lists")
		}
	}
	return picked
}
