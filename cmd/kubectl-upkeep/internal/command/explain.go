package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
	"upkeep.dev/upkeep/controllers/preview"
)

func (p *plugin) explain() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Show how config reaches a workload, or whom a ConfigMap or Secret reaches",
		Example: `  # Each source, whether a change needs a restart, and who would do it
  kubectl upkeep explain deployment/web

  # Who uses it, and who would restart
  kubectl upkeep explain secret/database`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeObject("deployment", "statefulset", "daemonset", "replicaset", "cronjob", "pod", "configmap", "secret"),
		RunE:              p.connected(p.runExplain),
	}
	p.addManagerFlags(command)
	return command
}

func (p *plugin) runExplain(ctx context.Context, args []string) error {
	spelling, name, err := kindAndName(args)
	if err != nil {
		return err
	}
	kind, err := p.resolve(spelling)
	if err != nil {
		return err
	}
	cluster, err := preview.Load(ctx, p.config, p.previewOptions())
	if err != nil {
		return err
	}
	explanation, err := cluster.Explain(ctx, kind, types.NamespacedName{Namespace: p.namespace, Name: name})
	if err != nil {
		return err
	}
	defer p.warnOfMissingManager(ctx, p.policiesToAsk(ctx)) // It may take seconds, so it comes last.
	return emit(p, explanation, func() string { return p.explanationText(explanation) })
}

var arrivalColours = map[preview.Arrival]ui.Colour{
	preview.ArrivesByItself: ui.Green, preview.ArrivesByRestart: ui.Green, preview.ArrivesInPlace: ui.Green,
	preview.ArrivesNever: ui.Red, preview.ArrivesNowhere: ui.Faint,
}

func (p *plugin) explanationText(e *preview.Explanation) string {
	text := p.out.Paint(ui.Bold, e.Subject)
	switch {
	case e.Source:
		text += strings.Join(slices.Insert(e.Notes, 0, ""), ": ")
	case e.Status != nil:
		text += fmt.Sprintf(", governed by %s (%s: %s)", e.Policy, e.Status.Reason, e.Status.Message)
	default:
		text += ", governed by " + cmp.Or(e.Policy, "no policy")
	}
	lines := []string{text + "\n"}
	for i, link := range e.Links {
		branch, stem := twig(i, len(e.Links))
		lines = append(lines, branch+link.Object+"\n", p.linkText(link, stem))
	}
	switch {
	case len(e.Links) == 0 && e.Source:
		lines = append(lines, "└── no workload uses it\n")
	case len(e.Links) == 0:
		lines = append(lines, "└── uses no ConfigMap or Secret\n")
	}
	return strings.Join(lines, "")
}

func (p *plugin) linkText(link preview.Link, stem string) string {
	var uses, notes [][]string
	for i, use := range link.Uses {
		leaf, _ := twig(i, len(link.Uses)+len(link.Notes))
		what := "all keys"
		if use.Key != "" {
			what = "key " + use.Key
		}
		uses = append(uses, []string{stem + leaf + what + " by " + use.Via + ":", p.out.Paint(arrivalColours[use.Arrival], use.Message)})
	}
	for i, note := range link.Notes {
		leaf, _ := twig(i, len(link.Notes))
		notes = append(notes, []string{stem + leaf + p.out.Paint(ui.Yellow, note)})
	}
	return ui.Table(uses) + ui.Table(notes)
}

// twig returns what goes before an entry of a tree, and before the entries under it.
func twig(index, count int) (branch, stem string) {
	if index == count-1 {
		return "└── ", "    "
	}
	return "├── ", "│   "
}
