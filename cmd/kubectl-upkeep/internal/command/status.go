package command

import (
	"context"
	"reflect"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// pace is the shortest time between two readings of what is being followed.
const pace = 250 * time.Millisecond

func (p *plugin) status() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show every policy, with what is pending, held or failed, and why",
		Example: `  kubectl upkeep status
  kubectl upkeep status -A -w`,
		Args: cobra.NoArgs,
		RunE: p.connected(func(ctx context.Context, _ []string) error {
			if watch {
				return p.watchStatus(ctx)
			}
			all, _, err := p.standings(ctx)
			if err != nil {
				return err
			}
			defer p.warnOfMissingManager(ctx, all) // It may take seconds, so it comes last.
			return emit(p, listOf(all), func() string { return p.statusText(all) })
		}),
	}
	p.addAllNamespaces(command)
	p.addSystemNamespace(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Keep showing changes")
	return command
}

// standings is allStandings, without what cluster policies say of other namespaces.
func (p *plugin) standings(ctx context.Context) (all []standing, versions map[policyKind]string, err error) {
	all, versions, err = p.allStandings(ctx)
	for i := range all {
		if all[i].Namespace == "" && !p.allNamespaces {
			all[i].keepTo(p.namespace)
		}
	}
	return all, versions, err
}

func (p *plugin) statusText(all []standing) (text string) {
	for _, s := range all {
		text += s.text(p.out, p.allNamespaces)
	}
	switch {
	case text != "":
		return text
	case p.allNamespaces:
		return "No policies found.\n"
	}
	return "No policies found in namespace " + p.namespace + ".\n"
}

func (p *plugin) watchStatus(ctx context.Context) error {
	var shown []standing
	var managerChecked time.Time
	for first := true; ; first = false {
		all, versions, err := p.standings(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // An interrupt is how a watch ends.
		case err != nil && first:
			return err
		case err != nil:
			p.warn(err.Error())
		case first || !reflect.DeepEqual(shown, all):
			if err := p.showChanges(shown, all, first); err != nil {
				return err
			}
			shown = all
		}
		if time.Since(managerChecked) >= managerCheckInterval {
			askable := all
			if !first {
				askable = nil // A watch that is left open does not go on writing.
			}
			p.warnOfMissingManager(ctx, askable)
			managerChecked = time.Now()
		}
		p.awaitChange(ctx, versions)
	}
}

func (p *plugin) showChanges(before, after []standing, first bool) error {
	switch {
	case p.output != "":
		if p.output == "yaml" {
			p.out.Printf("---\n")
		}
		return emit(p, listOf(after), noText)
	case p.out.Live() && len(after) > 0:
		p.out.Show(p.out.Fit(p.troubleFirst(after), "policies"))
		return nil
	case first || p.out.Live():
		p.out.Show(p.statusText(after))
		return nil
	}
	texts := map[[2]string]string{}
	for _, s := range before {
		texts[[2]string{s.Namespace, s.title()}] = s.text(p.out, p.allNamespaces)
	}
	for _, s := range after {
		key := [2]string{s.Namespace, s.title()}
		if text := s.text(p.out, p.allNamespaces); text != texts[key] {
			p.out.Printf("%s", text)
		}
		delete(texts, key)
	}
	for key := range texts {
		p.out.Printf("%s  deleted from %s\n", key[1], key[0])
	}
	return nil
}

// troubleFirst returns the text of each policy, in the order in which they deserve a place on the screen.
func (p *plugin) troubleFirst(all []standing) (texts []string) {
	for _, state := range []string{v1alpha1.ConditionStalled, stateUnknown, v1alpha1.ConditionReconciling, v1alpha1.ConditionReady} {
		for _, s := range all {
			if s.State == state {
				texts = append(texts, s.text(p.out, p.allNamespaces))
			}
		}
	}
	return texts
}

// managerCheckInterval is how often a watch looks for the manager, whose end changes no status.
const managerCheckInterval = 30 * time.Second

// awaitChange returns when any list has changed since its version or can no longer be watched, or after managerCheckInterval.
func (p *plugin) awaitChange(ctx context.Context, versions map[policyKind]string) {
	watching, changed := context.WithTimeout(ctx, managerCheckInterval)
	defer changed()
	for kind, version := range versions {
		go func() {
			defer changed()
			if stream, err := p.policies(kind).Watch(watching, metav1.ListOptions{ResourceVersion: version}); err == nil {
				<-stream.ResultChan()
				stream.Stop()
			}
		}()
	}
	if len(versions) > 0 {
		<-watching.Done()
	}
	sleep(ctx, pace)
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
