// Package stakater translates Stakater Reloader's annotations, flags and environment
// into rules for the reload planner. It restarts nothing itself.
package stakater

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"upkeep.dev/upkeep/controllers/internal/model/refs"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/report/alert"
)

// Options are the settings that bear on the translation.
type Options struct {
	// Webhook, if set, is called in place of each restart.
	Webhook *alert.Endpoint
	// CountByNamespace adds Reloader's second counter.
	CountByNamespace bool
	// Kinds are those to watch besides the built-in ones.
	Kinds []workload.Kind

	keys               keys
	autoAll            bool
	onCreate, onDelete bool
	sourceKinds        []refs.Kind
	ignoredWorkloads   []schema.GroupResource
	ignoredNamespaces  []string
	// namespaces is nil if there is no selector.
	namespaces labels.Selector
	sources    labels.Selector
}

// keys are the annotations' names, most of which flags can change.
type keys struct {
	auto, search, match, ignore, pause, strategy string
	configMap, secret, class                     kindKeys
}

type kindKeys struct{ auto, reload, exclude string }

const domain = "reloader.stakater.com"

func defaultKeys() keys {
	of := func(singular, plural string) kindKeys {
		return kindKeys{
			auto: singular + "." + domain + "/auto", reload: singular + "." + domain + "/reload",
			exclude: plural + ".exclude." + domain + "/reload",
		}
	}
	return keys{
		auto: domain + "/auto", search: domain + "/search", match: domain + "/match", ignore: domain + "/ignore",
		pause: "deployment." + domain + "/pause-period", strategy: domain + "/rollout-strategy",
		configMap: of("configmap", "configmaps"), secret: of("secret", "secrets"), class: of("secretproviderclass", "secretproviderclasses"),
	}
}

func (k *keys) of(kind refs.Kind) kindKeys {
	switch kind {
	case refs.ConfigMap:
		return k.configMap
	case refs.Secret:
		return k.secret
	default:
		return k.class
	}
}

// Defaults are the options under --reloader-compat with no other flag.
func Defaults() *Options {
	options, _ := (&Flags{keys: defaultKeys(), strategy: "env-vars"}).options() // No flag is set, so none is wrong.
	return options
}

// options checks the flags' values and turns them into Options.
func (f *Flags) options() (*Options, error) {
	o := &Options{
		keys: f.keys, autoAll: f.autoAll, onCreate: bool(f.onCreate), onDelete: bool(f.onDelete),
		sourceKinds: []refs.Kind{refs.ConfigMap, refs.Secret}, ignoredNamespaces: f.ignoredNamespaces,
		// Reloader does not know bare ReplicaSets, so --auto-reload-all must not start to evict their pods.
		ignoredWorkloads: []schema.GroupResource{workload.ReplicaSets},
	}
	errs := []error{
		oneOf("reload-strategy", []string{f.strategy}, "env-vars", "annotations"),
		oneOf("resources-to-ignore", f.ignoredSources, "configmaps", "secrets"),
		oneOf("ignored-workload-types", f.ignoredWorkloads, "jobs", "cronjobs"),
	}
	o.sourceKinds = slices.DeleteFunc(o.sourceKinds, func(kind refs.Kind) bool { return listed(f.ignoredSources, string(kind)+"s") })
	if f.csi {
		o.sourceKinds = append(o.sourceKinds, refs.SecretProviderClass)
	}
	template := []string{"spec", "template"}
	if f.argo {
		o.Kinds = append(o.Kinds, workload.Kind{Resource: workload.ArgoRollouts, Path: template})
	}
	if f.runJobs && !listed(f.ignoredWorkloads, "jobs") {
		o.Kinds = append(o.Kinds, workload.Kind{Resource: workload.Jobs, Path: template})
	}
	if !f.runJobs || listed(f.ignoredWorkloads, "cronjobs") {
		o.ignoredWorkloads = append(o.ignoredWorkloads, workload.CronJobs)
	}

	var err error
	if o.sources, err = parseSelector(f.sourceSelector); err != nil {
		errs = append(errs, fmt.Errorf("--resource-label-selector: %w", err))
	}
	if len(f.namespaceSelector) > 0 {
		if o.namespaces, err = parseSelector(f.namespaceSelector); err != nil {
			errs = append(errs, fmt.Errorf("--namespace-selector: %w", err))
		}
	}
	if f.webhookURL != "" {
		if o.Webhook, err = alert.NewEndpoint(f.webhookURL, ""); err != nil {
			errs = append(errs, fmt.Errorf("--webhook-url: %w", err))
		}
	}
	return o, errors.Join(errs...)
}

func listed(values []string, want string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(value, want) })
}

func oneOf(flag string, values []string, allowed ...string) error {
	for _, value := range values {
		if !listed(allowed, value) {
			return fmt.Errorf("--%s: %q is not one of %s", flag, value, strings.Join(allowed, ", "))
		}
	}
	return nil
}

// parseSelector takes Kubernetes' syntax, and Reloader's older key:value and key:*.
func parseSelector(terms []string) (labels.Selector, error) {
	terms = slices.Clone(terms)
	for i, term := range terms {
		terms[i] = strings.TrimSuffix(strings.Replace(term, ":", "=", 1), "=*")
	}
	return labels.Parse(strings.Join(terms, ","))
}
