package injection

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/cluster"
)

// path is the one that the MutatingWebhookConfiguration names.
const path = "/inject"

// Options say where the webhook listens, and where its certificate comes from.
type Options struct {
	// Address is host:port, and CertDir holds tls.crt and tls.key.
	Address, CertDir string
	// Name is that of the webhook's configuration, Service and Secret, the last two in Namespace. The manager then makes
	// and renews the certificate, and keeps a copy in CertDir. With no name, someone else provides those files.
	Name, Namespace string
	// ClientCAFile, if set, holds the authorities by which callers' certificates must be signed.
	ClientCAFile string
}

// Setup has every replica serve the webhook, and count as ready only once it does.
func Setup(mgr manager.Manager, shared cluster.Shared, pinner Pinner, options Options) error {
	host, portText, err := net.SplitHostPort(options.Address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return fmt.Errorf("the address of the injection webhook is %q; want [host]:port, such as :9443", options.Address)
	}
	serving := webhook.Options{Host: host, Port: int(port), CertDir: options.CertDir}
	if options.ClientCAFile != "" {
		authorities, err := cert.NewPool(options.ClientCAFile)
		if err != nil {
			return fmt.Errorf("--injection-client-ca-file: %w", err)
		}
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.ClientCAs, c.ClientAuth = authorities, tls.RequireAndVerifyClientCert })
	}
	s := &server{Server: webhook.NewServer(serving), options: options}
	s.Register(path, &webhook.Admission{Handler: newHandler(shared, pinner)})
	if options.Name != "" {
		s.core = shared.Core.RESTClient()
		err = rotator.AddRotator(mgr, &rotator.CertRotator{
			SecretKey: types.NamespacedName{Namespace: options.Namespace, Name: options.Name},
			Webhooks:  []rotator.WebhookInfo{{Type: rotator.Mutating, Name: options.Name}},
			DNSName:   options.Name + "." + options.Namespace + ".svc", CAName: options.Name + "-ca", CAOrganization: "Upkeep",
			CertDir: options.CertDir, FieldOwner: v1alpha1.FieldManager, IsReady: make(chan struct{}),
		})
	}
	return errors.Join(err, mgr.Add(runnable(s.run)), mgr.AddReadyzCheck("injection", s.StartedChecker()))
}

// runnable hides the server from the manager, which would start it first of all, before it has a certificate.
type runnable func(context.Context) error

func (r runnable) Start(ctx context.Context) error { return r(ctx) }
func (runnable) NeedLeaderElection() bool          { return false }

type server struct {
	webhook.Server
	options Options
	// core is nil if someone else provides the certificate.
	core cache.Getter
}

func (s *server) run(ctx context.Context) error {
	if s.core != nil {
		copied := make(chan struct{}, 1)
		go s.copyCertificate(ctx, copied)
		select {
		case <-copied:
		case <-ctx.Done():
			return nil
		}
	}
	return s.Start(ctx)
}

// copyCertificate keeps the Secret's certificate in CertDir, where the server follows it. A mounted Secret would bring
// the first one a minute late.
func (s *server) copyCertificate(ctx context.Context, copied chan<- struct{}) {
	write := func(object any) {
		secret, _ := object.(*corev1.Secret)
		if len(secret.Data[corev1.TLSCertKey]) == 0 {
			return
		}
		err := os.MkdirAll(s.options.CertDir, 0o700)
		for _, name := range []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey} {
			err = errors.Join(err, os.WriteFile(filepath.Join(s.options.CertDir, name), secret.Data[name], 0o600))
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot store the certificate of the injection webhook")
			return
		}
		select {
		case copied <- struct{}{}:
		default:
		}
	}
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, s.options.Name)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType:    &corev1.Secret{},
		ListerWatcher: cache.NewListWatchFromClient(s.core, "secrets", s.options.Namespace, byName),
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: write, UpdateFunc: func(_, updated any) { write(updated) }},
	})
	informer.RunWithContext(ctx)
}
