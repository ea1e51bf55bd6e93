// Command manager runs Upkeep's controllers, in or outside a cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"

	"github.com/spf13/pflag"
	_ "golang.org/x/crypto/x509roots/fallback" // The image holds no certificates of its own.
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"upkeep.dev/upkeep/controllers"
)

// version is set by the linker.
var version = "devel"

// gcPercent is half of Go's default. The heap is small and mostly idle, so memory is worth more than the extra collections.
const gcPercent = 50

func main() {
	settings, err := parseFlags(os.Args[1:])
	switch {
	case errors.Is(err, pflag.ErrHelp):
	case err != nil:
		fmt.Fprintf(os.Stderr, "manager: %v\nSee --help.\n", err)
		os.Exit(2)
	case settings.printVersion:
		fmt.Println(version)
	default:
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(gcPercent)
		}
		ctrl.SetLogger(settings.logger)
		klog.SetLogger(settings.logger)
		ctx := ctrl.SetupSignalHandler()
		err := run(ctx, settings)
		if errors.Is(err, errScopeChanged) && ctx.Err() == nil {
			settings.logger.Info("Starting again", "reason", err.Error())
			err = startAgain()
		}
		// A signal that interrupts the start is no failure.
		if err != nil && !errors.Is(err, context.Canceled) {
			settings.logger.Error(err, "The manager stopped")
			os.Exit(1)
		}
	}
}

func run(ctx context.Context, settings *settings) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	scope, err := newScope(ctx, config, settings.controllers.Namespaces)
	if err != nil {
		return err
	}
	settings.controllers.Namespaces = scope.served
	if leftOut := scope.leftOut(); len(leftOut) > 0 {
		settings.logger.Info("Warning: leaving out namespaces until the manager has its Role in them", "namespaces", leftOut)
	}
	mgr, err := controllers.Setup(config, settings.manager, settings.controllers)
	if err != nil {
		return err
	}
	if err := controllers.WatchAdmission(ctx, mgr, settings.installAdmission); err != nil {
		return err
	}
	if err := errors.Join(mgr.Add(scope), addProbes(mgr)); err != nil {
		return err
	}
	settings.logger.Info("Starting Upkeep", "version", version, "namespaces", settings.controllers.Namespaces)
	return mgr.Start(ctx)
}

// startAgain replaces this process, which spares a container the back-off that follows an exit.
func startAgain() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

// addProbes makes a replica ready once its caches have filled, leader or not. It then stays ready: a watch that a
// policy starts later, on a kind that cannot be listed, is that policy's trouble alone.
func addProbes(mgr ctrl.Manager) error {
	var synced atomic.Bool
	return errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("caches", func(*http.Request) error {
			if !synced.Load() {
				return errors.New("the caches are still filling")
			}
			return nil
		}),
		mgr.Add(onEveryReplica(func(ctx context.Context) { synced.Store(mgr.GetCache().WaitForCacheSync(ctx)) })),
	)
}

// onEveryReplica runs without waiting for the lease.
type onEveryReplica func(context.Context)

func (onEveryReplica) NeedLeaderElection() bool { return false }

func (f onEveryReplica) Start(ctx context.Context) error {
	f(ctx)
	return nil
}
