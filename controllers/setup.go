// Package controllers wires Upkeep's reconcilers into a manager.
package controllers

import (
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	eventsv1 "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/fleet"
	"upkeep.dev/upkeep/controllers/internal/inplace"
	"upkeep.dev/upkeep/controllers/internal/inventory"
	"upkeep.dev/upkeep/controllers/internal/report"
	"upkeep.dev/upkeep/controllers/internal/workload"
	"upkeep.dev/upkeep/controllers/pruneset"
	"upkeep.dev/upkeep/controllers/reloadpolicy"
	"upkeep.dev/upkeep/controllers/volumepatch"
)

// Options say where the controllers act.
type Options struct {
	// Namespaces limits the controllers to these namespaces. Empty is the whole cluster.
	Namespaces []string
	// SystemNamespace is the manager's own, where it keeps the digest key.
	SystemNamespace string
	// WorkloadKinds are other kinds with a pod template, each as plural.group=path.to.template.
	WorkloadKinds []string

	inherited inherited
}

// Setup returns a manager that runs Upkeep's controllers. It sets the scheme,
// cache and client in base, and leaves the rest, such as ports and leader election, to the caller.
func Setup(config *rest.Config, base manager.Options, options Options) (manager.Manager, error) {
	declared, err := workload.DeclareAll(options.WorkloadKinds)
	if err != nil {
		return nil, err
	}
	if compat := options.inherited.compat; compat != nil {
		declared = append(declared, compat.Kinds...)
	}
	config = rest.CopyConfig(config)
	config.UserAgent, config.WarningHandlerWithContext = v1alpha1.FieldManager, inventory.Warnings{}

	base.Scheme = runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(base.Scheme); err != nil {
		return nil, fmt.Errorf("building the scheme: %w", err)
	}
	base.Client.FieldOwner = v1alpha1.FieldManager
	base.Cache = cacheOptions(options.Namespaces)

	mgr, err := manager.New(config, base)
	if err != nil {
		return nil, fmt.Errorf("creating the manager: %w", err)
	}
	for _, note := range options.inherited.notes {
		mgr.GetLogger().Info(note)
	}
	shared, err := share(mgr, options, declared)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		reloadpolicy.Setup(mgr, reloadpolicy.Options{
			Shared: shared, SystemNamespace: options.SystemNamespace,
			ClusterWide: len(options.Namespaces) == 0, Reloader: options.inherited.compat,
		}),
		volumepatch.Setup(mgr, shared),
		pruneset.Setup(mgr, shared.Reporter, pruneset.Options{
			Namespaces: options.Namespaces, SystemNamespace: options.SystemNamespace, Templates: workload.Paths(declared),
		}),
	)
	if err != nil {
		return nil, err
	}
	return mgr, nil
}

// share makes what the controllers have in common, and has the manager run it.
func share(mgr manager.Manager, options Options, declared []workload.Declared) (fleet.Shared, error) {
	live, err := client.NewWithWatch(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: v1alpha1.FieldManager,
	})
	if err != nil {
		return fleet.Shared{}, fmt.Errorf("creating a client: %w", err)
	}
	if live, err = inplace.Wrap(live, mgr.GetConfig(), mgr.GetHTTPClient()); err != nil {
		return fleet.Shared{}, err
	}
	eventsClient, err := eventsv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fleet.Shared{}, fmt.Errorf("creating a client for Events: %w", err)
	}
	recorder, err := report.NewRecorder(&events.EventSinkImpl{Interface: eventsClient}, mgr.GetScheme())
	if err != nil {
		return fleet.Shared{}, err
	}
	inv, reporter := inventory.New(live, options.Namespaces, declared), &report.Reporter{Client: live, Recorder: recorder}
	if alerts := options.inherited.alerts; alerts != nil {
		reporter.Overhear, err = alerts.Hear, mgr.Add(alerts)
	}
	return fleet.Shared{Client: live, Inventory: inv, Reporter: reporter},
		errors.Join(err, mgr.Add(inv), mgr.AddReadyzCheck("inventory", func(*http.Request) error { return inv.Err() }))
}

func cacheOptions(namespaces []string) cache.Options {
	// A cached read that nobody declared would silently hold every object of its kind in memory.
	options := cache.Options{ReaderFailOnMissingInformer: true, DefaultTransform: cache.TransformStripManagedFields()}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	return options
}
