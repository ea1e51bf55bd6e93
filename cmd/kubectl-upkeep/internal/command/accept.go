package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"upkeep.dev/upkeep/api/v1alpha1"
)

func (p *plugin) accept() *cobra.Command {
	command := &cobra.Command{
		Use:   "accept KIND/NAME",
		Short: "Accept the value that a source was rolled back to, which ends RolledBack and starts nothing",
		Long: `Accept the value that a source was rolled back to, for a reload policy or for one workload.

That ends RolledBack. It starts nothing, and does nothing to a later rollback.`,
		Example: `  kubectl upkeep accept reloadpolicy/web
  kubectl upkeep accept deployment/web`,
		ValidArgsFunction: p.completeObject("reloadpolicy", "clusterreloadpolicy", "deployment", "statefulset", "daemonset"),
	}
	return p.steer(command, v1alpha1.AcceptAnnotation, isReloadPolicy, func(ctx context.Context, s *steering) error {
		return s.runAccept(ctx)
	})
}

func (s *steering) runAccept(ctx context.Context) error {
	s.warnOfDoubts()
	accepted, failing := s.affected(rolledBack, 0), s.affected(failed, 0)
	knownBad := slices.IndexFunc(failing, func(o v1alpha1.ObjectStatus) bool { return o.Reason == v1alpha1.ReasonKnownBad })
	unlisted := slices.ContainsFunc(s.policies, func(policy standing) bool { return len(rolledBack.among(s.unlistedBy(policy))) > 0 })
	if knownBad >= 0 {
		trouble := fmt.Sprintf("%s is KnownBad: a source holds the value that failed again, and any new pod reads it. "+
			"Correct it where it comes from, or write the last healthy value back with kubectl upkeep undo KIND/NAME; "+
			"kubectl upkeep status names the source and its writer", objectTitle(failing[knownBad], s.namespace))
		if len(accepted) == 0 && !unlisted {
			return fmt.Errorf("there is no rollback to accept, since %s", trouble)
		}
		s.warn(trouble)
	}
	done, err := s.write(ctx)
	if err != nil {
		return err
	}
	if len(accepted) == 0 && !unlisted {
		return emit(s.plugin, listOf(accepted), func() string { return done + " No policy reports a rollback.\n" })
	}
	return s.showAffected(accepted, "keeps the earlier value", done)
}
