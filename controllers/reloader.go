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

	stakater.Settings
	// alerts is nil while they are off.
	alerts *alert.Sender
}

// BindReloaderFlags adds --reloader-compat and Reloader's own flags. Complete takes up their values.
func (o *Options) BindReloaderFlags(flags *pflag.FlagSet) { o.reloader.flags.Bind(flags) }

// Complete applies Reloader's flags, once parsed, and the environment to the options, the manager's and the log's.
func (o *Options) Complete(getenv func(string) string, base *manager.Options, logging *zap.Options) error {
	alerts, note, err := alert.FromEnvironment(getenv)
	if err != nil {
		return err
	}
	r := &o.reloader
	r.alerts, r.Settings = alerts, stakater.Settings{Namespaces: o.Namespaces, Manager: base, Logging: logging}
	if note != "" {
		r.Notes = append(r.Notes, note)
	}
	err = r.flags.Apply(&r.Settings, getenv)
	o.Namespaces = r.Namespaces
	return err
}
