package controllers

import (
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"upkeep.dev/upkeep/controllers/internal/report/alert"
	"upkeep.dev/upkeep/controllers/internal/stakater"
)

// reloaderSettings is what Upkeep takes over from Stakater Reloader: its flags, and its variables for alerts.
type reloaderSettings struct {
	flags stakater.Flags

	// compat and alerts are nil while they are off.
	compat *stakater.Options
	alerts *alert.Sender
	notes  []string
}

// BindReloaderFlags adds --reloader-compat and Reloader's own flags. Complete takes up their values.
func (o *Options) BindReloaderFlags(flags *pflag.FlagSet) { o.reloader.flags.Bind(flags) }

// Complete applies Reloader's flags, once parsed, and the environment to the options, the manager's and the log's.
func (o *Options) Complete(getenv func(string) string, base *manager.Options, logging *zap.Options) error {
	alerts, note, err := alert.FromEnvironment(getenv)
	if err != nil {
		return err
	}
	if o.reloader.alerts = alerts; note != "" {
		o.reloader.notes = append(o.reloader.notes, note)
	}
	settings, err := o.reloader.flags.Settings(o.Namespaces, getenv)
	if err != nil || settings == nil {
		return err
	}
	o.reloader.compat, o.reloader.notes = settings.Options, append(o.reloader.notes, settings.Notes...)
	o.Namespaces = settings.Namespaces
	base.LeaderElection = base.LeaderElection || settings.LeaderElect
	if settings.PprofAddress != "" {
		base.PprofBindAddress = settings.PprofAddress
	}
	if settings.LogLevel != nil {
		logging.Level = settings.LogLevel
	}
	switch {
	case settings.LogAsText == nil:
	case *settings.LogAsText:
		zap.ConsoleEncoder()(logging)
	default:
		zap.JSONEncoder()(logging)
	}
	return nil
}
