package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// fieldManager does not start with "kubectl", since Flux reverts what those write.
const fieldManager = "upkeep-plugin"

func addTimeout(command *cobra.Command, timeout *time.Duration) {
	command.Flags().DurationVar(timeout, "timeout", 10*time.Minute, "How long to wait; 0 is for ever")
}

func (p *plugin) wait() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait KIND/NAME",
		Short: "Ask a policy for a fresh evaluation, and wait until it is Ready",
		Long: `Ask a policy for a fresh evaluation, and wait until it is Ready.

Unlike kubectl wait, this cannot be satisfied by a status from before your last change.
It exits with 0 on Ready, and with 1 on Stalled or at the timeout.`,
		Example: `  kubectl apply -f config.yaml
  kubectl upkeep wait reloadpolicy/web --timeout 5m`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeObject("pruneset", "reloadpolicy", "clusterreloadpolicy", "volumepatch"),
		RunE: p.connected(func(ctx context.Context, args []string) error {
			spelling, name, err := kindAndName(args)
			if err != nil {
				return err
			}
			kind, err := policyKindOf(spelling)
			if err != nil {
				return err
			}
			last, err := p.awaitReady(ctx, kind, name, timeout)
			if last.Name == "" {
				return err
			}
			return errors.Join(err, emit(p, last, noText))
		}),
	}
	addTimeout(command, &timeout)
	return command
}

func (p *plugin) annotate(ctx context.Context, kind policyKind, name, key, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	_, err := p.policies(kind).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return explainAbsence(err)
}

// awaitReady shows progress, and returns the last that it saw.
func (p *plugin) awaitReady(ctx context.Context, kind policyKind, name string, timeout time.Duration) (last standing, err error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
		defer cancel()
	}
	// If another's request overtakes this one, the answer to that is fresher still.
	if err := p.annotate(ctx, kind, name, v1alpha1.RequestedAtAnnotation, time.Now().UTC().Format(time.RFC3339Nano)); err != nil {
		return last, err
	}
	for ; ctx.Err() == nil; sleep(ctx, pace) {
		policy, err := p.policies(kind).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return last, err
		} else if err != nil {
			continue // A release should not fail because the API server restarts.
		}
		if last, err = standingOf(policy); err != nil {
			return last, err
		}
		if !last.answered {
			continue
		}
		p.report().Show(last.text(p.report(), false))
		switch last.State {
		case v1alpha1.ConditionReady:
			return last, nil
		case v1alpha1.ConditionStalled:
			return last, fmt.Errorf("%s is Stalled: %s", last.title(), last.Reason)
		}
	}
	if !last.answered {
		return last, fmt.Errorf("%w, with no answer from the manager; is it running?", context.Cause(ctx))
	}
	return last, fmt.Errorf("%w, with %s still at %s", context.Cause(ctx), last.title(), last.Reason)
}
