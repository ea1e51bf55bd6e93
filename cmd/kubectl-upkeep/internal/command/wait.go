package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
	"upkeep.dev/upkeep/controllers/preview"
)

// fieldManager does not start with "kubectl", since Flux reverts what those write.
const fieldManager = "upkeep-plugin"

func addTimeout(command *cobra.Command, timeout *time.Duration) {
	command.Flags().DurationVar(timeout, "timeout", 10*time.Minute, "How long to wait; 0 is for ever")
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
}

func (p *plugin) wait() *cobra.Command {
	var timeout time.Duration
	var delivered bool
	command := &cobra.Command{
		Use:   "wait KIND/NAME",
		Short: "Ask a policy for a fresh evaluation, and wait until it is Ready",
		Long: `Ask a policy for a fresh evaluation, and wait until it is Ready.

Unlike kubectl wait, this cannot be satisfied by a status from before your last change.
It exits with 0 on Ready, and with 1 on Stalled or at the timeout.`,
		Example: `  kubectl apply -f config.yaml
  kubectl upkeep wait reloadpolicy/web --timeout 5m`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeObject(policyKindNames()...),
		RunE: p.connected(func(ctx context.Context, args []string) error {
			spelling, name, err := kindAndName(args)
			if err != nil {
				return err
			}
			kind, err := policyKindOf(spelling)
			if err != nil {
				return err
			}
			ctx, cancel := withTimeout(ctx, timeout)
			defer cancel()
			last, err := p.awaitReady(ctx, kind, name, delivered)
			if last.Name == "" {
				return err
			}
			return errors.Join(err, emit(p, last, noText))
		}),
	}
	addTimeout(command, &timeout)
	command.Flags().BoolVar(&delivered, "delivered", false, "Also wait through windows and freezes, and fail if any pod may keep old values")
	return command
}

func (p *plugin) annotate(ctx context.Context, kind policyKind, name, key, value string) error {
	return explainAbsence(setAnnotations(ctx, p.policies(kind), name, map[string]*string{key: &value}))
}

// awaitReady shows progress, and returns the last that it saw.
func (p *plugin) awaitReady(ctx context.Context, kind policyKind, name string, delivered bool) (last standing, err error) {
	// If another's request overtakes this one, the answer to that is fresher still.
	if err := p.annotate(ctx, kind, name, v1alpha1.RequestedAtAnnotation, timestamp(time.Now())); err != nil {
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
		switch {
		case last.State == v1alpha1.ConditionStalled:
			return last, fmt.Errorf("%s is Stalled: %s", last.title(), last.Reason)
		case last.State != v1alpha1.ConditionReady:
		case !delivered:
			return last, nil
		case last.Counts.Reasons[v1alpha1.ReasonWaitingForWindow]+last.Counts.Reasons[v1alpha1.ReasonFrozen] == 0:
			return last, undelivered(last)
		}
	}
	if !last.answered {
		return last, fmt.Errorf("%w, with no answer from the manager; is it running?", context.Cause(ctx))
	}
	return last, fmt.Errorf("%w, with %s still at %s", context.Cause(ctx), last.title(), last.Reason)
}

// undelivered says why a policy that is Ready, and has nothing left to wait for, cannot vouch for every pod.
func undelivered(s standing) error {
	for _, reason := range []string{
		v1alpha1.ReasonSuspended, v1alpha1.ReasonDryRun, v1alpha1.ReasonSkipped, v1alpha1.ReasonPossiblyStale,
		v1alpha1.ReasonRebaselined, v1alpha1.ReasonPartitioned, v1alpha1.ReasonAlreadyUnhealthy,
		v1alpha1.ReasonLeftToKubelet, v1alpha1.ReasonSuperseded, v1alpha1.ReasonNoTargets,
	} {
		if s.Reason == reason || s.Counts.Reasons[reason] > 0 {
			return fmt.Errorf("%s is Ready, but some pods may lack the change: %s", s.title(), reason)
		}
	}
	return nil
}

// awaitRollouts shows the workloads among some objects until all have rolled out, or one has failed.
func (p *plugin) awaitRollouts(ctx context.Context, objects []*unstructured.Unstructured) error {
	rollouts, err := preview.Follow(p.config, p.previewOptions(), objects)
	if err != nil {
		return err
	}
	for ; ctx.Err() == nil; sleep(ctx, 4*pace) {
		unfinished, readErr := rollouts.Unfinished(ctx)
		if apierrors.IsForbidden(readErr) || apierrors.IsUnauthorized(readErr) {
			return readErr
		} else if readErr != nil {
			err = cmp.Or(err, readErr)
			continue // As for a policy.
		}
		var rows [][]string
		for _, w := range unfinished {
			title := objectTitle(w, p.namespace)
			if w.Reason == v1alpha1.ReasonRolloutFailed {
				return fmt.Errorf("%s has failed: %s; fix it, or apply the release before", title, w.Message)
			}
			rows, err = append(rows, []string{title, w.Reason, w.Message}), fmt.Errorf("%s is not ready: %s", title, w.Message)
		}
		if p.report().Show(ui.Table(rows)); len(rows) == 0 {
			return nil
		}
	}
	return errors.Join(context.Cause(ctx), err)
}
