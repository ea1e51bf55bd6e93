package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/manifest"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
	"upkeep.dev/upkeep/controllers/preview"
)

func (p *plugin) restore() *cobra.Command {
	var list, yes bool
	var backup string
	command := &cobra.Command{
		Use:   "restore NAME [KIND/NAME]",
		Short: "Re-create what a PruneSet deleted",
		Long: `Re-create what a PruneSet deleted, from the latest backup of each object, and mark it to be kept.

A live object is never overwritten. With -o, the manifests are printed instead, Secrets' values included.
If the manager is not known to have stored a backup, it shows the manifests and asks.`,
		Example: `  kubectl upkeep restore shop --list
  kubectl upkeep restore shop service/my-api1
  kubectl upkeep restore shop -o yaml > deleted.yaml`,
		Args:              cobra.RangeArgs(1, 3),
		ValidArgsFunction: p.completePruneSet,
		RunE: p.connected(func(ctx context.Context, args []string) error {
			saved, err := p.saved(ctx, args, backup)
			switch {
			case err != nil:
				return err
			case list:
				return p.listSaved(saved)
			case len(saved) == 0:
				return fmt.Errorf("namespace %s has no such backup; it may have expired. See what there is with --list", p.namespace)
			}
			objects := latest(saved)
			if err := p.review(objects, yes); err != nil {
				return err
			} else if p.output != "" {
				return p.export(objects)
			}
			return p.recreateAll(ctx, objects)
		}),
	}
	command.Flags().BoolVar(&list, "list", false, "List what the backups hold, and change nothing")
	command.Flags().StringVar(&backup, "backup", "", "Use only the backup of this ID")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask, even if the manager is not known to have stored a backup")
	p.addSystemNamespace(command)
	return command
}

// saved returns what the arguments pick, newest first.
func (p *plugin) saved(ctx context.Context, args []string, backup string) ([]preview.Saved, error) {
	set, err := pruneSetName(args[0])
	if err != nil {
		return nil, err
	}
	all, err := preview.Backups(ctx, p.config, p.previewOptions(), set, backup)
	if err != nil || len(args) == 1 {
		return all, err
	}
	spelling, name, err := kindAndName(args[1:])
	if err != nil {
		return nil, err
	}
	// A kind whose CRD is gone can still be exported, by the name in its manifest.
	kind, unknown := p.resolve(spelling)
	return slices.DeleteFunc(all, func(s preview.Saved) bool {
		its := s.Object.GroupVersionKind().GroupKind()
		sameKind := its == kind.GroupKind() || unknown != nil && strings.EqualFold(its.Kind, spelling)
		return !sameKind || s.Object.GetName() != name
	}), nil
}

// latest returns the newest manifest of each object, in the order in which to create them. No unsigned one hides a signed one.
func latest(saved []preview.Saved) (objects []preview.Saved) {
	seen := map[[2]string]bool{}
	for _, signed := range []bool{true, false} {
		for _, s := range saved {
			if key := [2]string{s.Object.GroupVersionKind().GroupKind().String(), s.Object.GetName()}; s.Signed == signed && !seen[key] {
				seen[key], objects = true, append(objects, s)
			}
		}
	}
	slices.SortStableFunc(objects, func(a, b preview.Saved) int { return creationRank(a.Object) - creationRank(b.Object) })
	return objects
}

// review shows the manifests that the manager is not known to have stored, and asks before they are written with the user's rights.
func (p *plugin) review(objects []preview.Saved, yes bool) error {
	var titles []string
	for _, s := range objects {
		if s.Signed {
			continue
		}
		titles = append(titles, objectTitle(statusOf(s.Object), s.Object.GetNamespace()))
		if p.output == "" {
			text, _ := yaml.Marshal(manifest.WithoutValues(s.Object).Object) // It was decoded from JSON.
			p.errOut.Printf("---\n%s", text)
		}
	}
	if len(titles) == 0 {
		return nil
	}
	return p.consent(unsigned(some(titles)), "restored", yes || p.output != "")
}

func (p *plugin) listSaved(saved []preview.Saved) error {
	type entry struct {
		Group   string    `json:"group,omitempty"`
		Kind    string    `json:"kind"`
		Name    string    `json:"name"`
		Backup  string    `json:"backup"`
		Signed  bool      `json:"signed"`
		Taken   time.Time `json:"taken"`
		Expires time.Time `json:"expires,omitzero"`
	}
	var entries []entry
	rows := [][]string{{"OBJECT", "AGE", "EXPIRES IN", "BACKUP"}}
	for _, s := range saved {
		kind, left := s.Object.GroupVersionKind(), "never"
		if !s.Expires.IsZero() {
			left = duration.HumanDuration(max(0, time.Until(s.Expires)))
		}
		entries = append(entries, entry{kind.Group, kind.Kind, s.Object.GetName(), s.Backup, s.Signed, s.Taken, s.Expires})
		title := objectTitle(statusOf(s.Object), s.Object.GetNamespace())
		rows = append(rows, []string{title, duration.HumanDuration(max(0, time.Since(s.Taken))), left, s.Backup})
	}
	return emit(p, listOf(entries), func() string {
		if len(entries) == 0 {
			return "No backups found in namespace " + p.namespace + ".\n"
		}
		return ui.Table(rows)
	})
}

func (p *plugin) export(objects []preview.Saved) error {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for _, saved := range objects {
		object := saved.Object
		if object.GetKind() == "Secret" && p.output != "yaml" {
			return fmt.Errorf("this would print the values of Secret/%s, which only -o yaml does", object.GetName())
		}
		if _, err := revive(object, p.namespace); err != nil {
			return fmt.Errorf("%s/%s: %w", object.GetKind(), object.GetName(), err)
		}
		releaseAddresses(object)
		list.Items = append(list.Items, *object)
	}
	return emit(p, list, noText)
}

func (p *plugin) recreateAll(ctx context.Context, objects []preview.Saved) error {
	var faults []error
	for _, saved := range objects {
		object := saved.Object
		title := objectTitle(statusOf(object), object.GetNamespace())
		if result, err := p.recreate(ctx, object); err != nil {
			faults = append(faults, fmt.Errorf("%s: %s", title, manifest.Redact(object, err.Error())))
		} else {
			p.out.Printf("%s %s\n", title, result)
		}
	}
	return errors.Join(faults...)
}

func (p *plugin) recreate(ctx context.Context, object *unstructured.Unstructured) (result string, err error) {
	kind := object.GroupVersionKind()
	mapping, err := p.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return "", fmt.Errorf("%w; export it with -o yaml", err)
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return "", errors.New("it is cluster-scoped, so no PruneSet can have deleted it")
	}
	note, err := revive(object, p.namespace)
	if err != nil {
		return "", err
	}
	client := p.client.Resource(mapping.Resource).Namespace(p.namespace)
	// Asked first, since a live Service would refuse its own address before its name.
	if live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{}); err == nil && live.GetDeletionTimestamp() != nil {
		return "", errors.New("it is still being deleted; restore it once it is gone")
	} else if err == nil {
		return "already exists, and is left as it is", nil
	}
	options := metav1.CreateOptions{FieldManager: fieldManager}
	if _, err = client.Create(ctx, object, options); apierrors.IsInvalid(err) && releaseAddresses(object) {
		note = "; its address or node ports were taken, so it has new ones"
		_, err = client.Create(ctx, object, options)
	}
	return fmt.Sprintf("restored, and marked %s%s", v1alpha1.KeepMarker, note), err
}
