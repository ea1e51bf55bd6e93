package command

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/manifest"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
	"upkeep.dev/upkeep/controllers/preview"
)

func (p *plugin) doctor() *cobra.Command {
	var input manifest.Input
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find overlapping selectors, stray Pods, dangling references and config that never arrives",
		Long: `Find overlapping selectors, stray Pods, dangling references, config that never arrives, and a manager
that is not running.

It exits with 0 if it finds nothing, 1 if it finds something, and 2 on an error. Advice leaves the exit code alone.`,
		Example: `  kubectl upkeep doctor -A

  # Before applying a ReplicaSet, see which Pods it would adopt
  kubectl upkeep doctor -f replicaset.yaml`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{findsThings: "true"},
		RunE:        p.connected(func(ctx context.Context, _ []string) error { return p.runDoctor(ctx, input) }),
	}
	addInput(command, &input)
	p.addAllNamespaces(command)
	p.addManagerFlags(command)
	return command
}

func (p *plugin) runDoctor(ctx context.Context, input manifest.Input) (err error) {
	var drafts []*unstructured.Unstructured
	if len(input.Files) > 0 || input.Kustomize != "" {
		if drafts, err = p.readDrafts(ctx, input); err != nil {
			return err
		}
	}
	cluster, err := preview.Load(ctx, p.config, p.previewOptions())
	if err != nil {
		return err
	}
	findings, err := cluster.Doctor(ctx, drafts)
	if err != nil {
		return err
	}
	if finding := p.missingManager(ctx, p.policiesToAsk(ctx)); finding != nil {
		findings = slices.Insert(findings, 0, *finding)
	}
	advice, err := cluster.Advice(ctx)
	if err != nil {
		return err
	}
	result := struct {
		listing[v1alpha1.ObjectStatus]
		Advice []v1alpha1.ObjectStatus `json:"advice,omitempty"`
	}{listOf(findings), advice}
	text := cmp.Or(p.findingsText(findings, ui.Yellow), "Nothing found.\n")
	if len(advice) > 0 {
		text += "\nAdvice:\n" + p.findingsText(advice, ui.Plain)
	}
	if err := emit(p, result, func() string { return text }); err != nil || len(findings) == 0 {
		return err
	}
	return errFound
}

func (p *plugin) findingsText(findings []v1alpha1.ObjectStatus, colour ui.Colour) string {
	home := p.namespace
	if p.allNamespaces {
		home = ""
	}
	var rows [][]string
	for _, finding := range findings {
		rows = append(rows, []string{p.out.Paint(colour, finding.Reason), objectTitle(finding, home), finding.Message})
	}
	return ui.Table(rows)
}
