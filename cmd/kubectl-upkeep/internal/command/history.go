package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
	"upkeep.dev/upkeep/controllers/preview"
)

// named resolves KIND/NAME.
func (p *plugin) named(args []string) (mapping *meta.RESTMapping, name string, err error) {
	spelling, name, err := kindAndName(args)
	if err != nil {
		return nil, "", err
	}
	kind, err := p.resolve(spelling)
	if err == nil {
		mapping, err = p.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
	return mapping, name, err
}

func isSource(mapping *meta.RESTMapping) bool {
	kind := mapping.GroupVersionKind.GroupKind().String()
	return kind == "ConfigMap" || kind == "Secret"
}

func (p *plugin) history() *cobra.Command {
	var diff bool
	command := &cobra.Command{
		Use:   "history KIND/NAME",
		Short: "Show the values that a ConfigMap or Secret has had, or a workload's restarts",
		Example: `  kubectl upkeep history configmap/web --diff
  kubectl upkeep history deployment/web`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeObject("configmap", "secret", "deployment", "statefulset", "daemonset"),
		RunE: p.connected(func(ctx context.Context, args []string) error {
			switch mapping, name, err := p.named(args); {
			case err != nil:
				return err
			case isSource(mapping):
				return p.showValues(ctx, mapping.GroupVersionKind.Kind, name, diff)
			case diff:
				return errors.New("--diff is for ConfigMaps")
			default:
				return p.showRestarts(ctx, mapping, name)
			}
		}),
	}
	command.Flags().BoolVar(&diff, "diff", false, "Show what each revision of a ConfigMap changed")
	p.addManagerFlags(command)
	return command
}

func (p *plugin) showValues(ctx context.Context, kind, name string, diff bool) error {
	history, err := preview.HistoryOf(ctx, p.config, p.previewOptions(), kind, name)
	if err == nil && diff {
		err = history.AddDiffs(ctx)
	}
	if err != nil {
		return err
	}
	rows, diffs := [][]string{{"REVISION", "WRITTEN", "BY", "KEYS", "FARED"}}, []string{""}
	for _, r := range history.Revisions {
		fared := p.out.Paint(map[string]ui.Colour{"Healthy": ui.Green, "Failed": ui.Red}[r.Verdict], cmp.Or(r.Verdict, "Unproven"))
		if r.Copy != "" {
			fared = "pinned as " + r.Copy
		}
		if r.Undoes != 0 {
			fared += fmt.Sprintf(", rollback of %d", r.Undoes)
		}
		if r.Current {
			fared += ", current"
		}
		writers := cmp.Or(strings.Join(r.Writers, ", "), "unknown")
		rows = append(rows, []string{fmt.Sprint(r.Revision), r.Written.Format(time.RFC3339), writers, some(r.Keys), fared})
		diffs = append(diffs, r.Diff)
	}
	return emit(p, listOf(history.Revisions), func() string { return tableWithDiffs(p.out, rows, diffs) })
}

func (p *plugin) showRestarts(ctx context.Context, mapping *meta.RESTMapping, name string) error {
	restarts, err := preview.Restarts(ctx, p.config, p.previewOptions(), mapping.Resource.GroupResource(), name)
	if err != nil {
		return err
	}
	rows := [][]string{{"RESTARTED", "FOR"}}
	for _, restart := range restarts {
		rows = append(rows, []string{restart.At.Format(time.RFC3339), restart.Cause})
	}
	return emit(p, listOf(restarts), func() string {
		if len(restarts) == 0 {
			return "No restart by Upkeep is on record.\n"
		}
		return ui.Table(rows)
	})
}

func (p *plugin) undo() *cobra.Command {
	var to int64
	var yes bool
	command := &cobra.Command{
		Use:   "undo KIND/NAME [--to REVISION]",
		Short: "Write a ConfigMap's or Secret's previous good value back",
		Long: `Write back the last value before the present one on which pods were healthy, with your own rights.

Only the data is written. Whatever restarts for a change of it then does.
If the manager is not known to have stored the value, it shows the change and asks.`,
		Example: `  kubectl upkeep undo configmap/web
  kubectl upkeep undo secret/db --to 3`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeObject("configmap", "secret"),
		RunE:              p.connected(func(ctx context.Context, args []string) error { return p.runUndo(ctx, args, to, yes) }),
	}
	command.Flags().Int64Var(&to, "to", 0, "The revision to write back, as history lists it")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask, even if the manager is not known to have stored the value")
	p.addSystemNamespace(command)
	return command
}

func (p *plugin) runUndo(ctx context.Context, args []string, to int64, yes bool) error {
	mapping, name, err := p.named(args)
	if err != nil {
		return err
	} else if !isSource(mapping) {
		return errors.New("undo is for a ConfigMap or Secret; for a workload, see kubectl rollout undo")
	}
	kind := mapping.GroupVersionKind.Kind
	history, err := preview.HistoryOf(ctx, p.config, p.previewOptions(), kind, name)
	if err != nil {
		return err
	}
	revision, err := history.Undo(ctx, to, fieldManager, func(change string) error {
		p.errOut.Printf("%s", change)
		return p.consent(unsigned("this revision"), "written", yes)
	})
	if err != nil {
		return err
	}
	if !history.Revisions[0].Current {
		p.warn("the value that this replaced had not reached the history, so it is gone")
	}
	result := struct {
		Revision int64 `json:"revision"`
	}{revision}
	return emit(p, result, func() string { return fmt.Sprintf("%s/%s has the value of revision %d again\n", kind, name, revision) })
}
