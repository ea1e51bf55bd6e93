package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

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
			var without trait
			if delivered {
				without = postponed
			}
			last, err := p.awaitReady(ctx, policyKey{kind, p.namespace, name}, without)
			if err == nil && delivered {
				err = mayLack(last)
			}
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

// awaitReady shows progress until a policy is Ready with no object that has one of some traits. It returns the last that it saw.
func (p *plugin) awaitReady(ctx context.Context, key policyKey, without trait) (standing, error) {
	return p.follow(ctx, key, func(s standing) (bool, error) {
		p.report().Show(s.text(p.report(), false))
		if s.State == v1alpha1.ConditionStalled {
			return false, fmt.Errorf("%s is Stalled: %s", s.title(), s.Reason)
		}
		return s.State == v1alpha1.ConditionReady && len(without.among(s.Counts.Reasons)) == 0, nil
	})
}

// mayLack says why a policy that is Ready, and has nothing left to wait for, cannot vouch for every pod.
func mayLack(s standing) error {
	reasons := undelivered.among(s.Counts.Reasons)
	if undelivered.in(s.Reason) {
		reasons = []string{s.Reason}
	}
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("%s is Ready, but some pods may lack the change: %s", s.title(), reasons[0])
}

// awaitRollouts shows the workloads among some objects until all have rolled out, or one has failed.
func (p *plugin) awaitRollouts(ctx context.Context, objects []*unstructured.Unstructured) error {
	rollouts, err := preview.Follow(p.config, p.previewOptions(), objects)
	if err != nil {
		return err
	}
	var obstacle error
	err = wait.PollUntilContextCancel(ctx, 4*pace, true, func(ctx context.Context) (bool, error) {
		unfinished, err := rollouts.Unfinished(ctx)
		if err != nil {
			obstacle = cmp.Or(obstacle, err)
			return false, unlessTransient(err)
		}
		var rows [][]string
		for _, w := range unfinished {
			title := objectTitle(w, p.namespace)
			if w.Reason == v1alpha1.ReasonRolloutFailed {
				return false, fmt.Errorf("%s has failed: %s; fix it, or apply the release before", title, w.Message)
			}
			rows, obstacle = append(rows, []string{title, w.Reason, w.Message}), fmt.Errorf("%s is not ready: %s", title, w.Message)
		}
		p.report().Show(ui.Table(rows))
		return len(rows) == 0, nil
	})
	if wait.Interrupted(err) {
		return errors.Join(context.Cause(ctx), obstacle)
	}
	return err
}
