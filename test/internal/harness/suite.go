// Package harness is what the Ginkgo suites under test/integration share. A suite is one package with its own
// control plane and its own manager process:
//
//	func TestReload(t *testing.T) { harness.Run(t, harness.Options{}) }
//
//	var _ = It("restarts for a changed variable", func() {
//		ns := harness.NewNamespace()
//		ns.Apply(manifests)
//		policy := &v1alpha1.ReloadPolicy{ObjectMeta: ns.Meta("web")}
//		harness.AwaitReady(policy)
//
//		ns.MustKubectl("patch", "configmap", "web", "-p", `{"data":{"MODE":"new"}}`)
//		Eventually(ns.Env).WithArguments("app=web", "MODE").Should(ConsistOf("new"))
//	})
//
// A helper that returns no error fails the spec instead. Each parallel Ginkgo process has its own cluster and manager,
// so a spec may stop either without being Serial.
package harness

import (
	"context"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/test/internal/cluster"
)

// These are set while specs run.
var (
	// Cluster is the suite's control plane.
	Cluster *cluster.Cluster
	// Client is the administrator's. It has no cache, and knows the built-in kinds, CRDs and Upkeep's kinds.
	Client client.WithWatch
	// Manager is the suite's manager. If a spec stops it, it is started again afterwards.
	Manager *cluster.Process
	// Webhook is nil unless Options.Injection is set.
	Webhook *cluster.Webhook
)

// Options describe a suite's environment.
type Options struct {
	// Cluster selects the parts of the control plane. The audit log is always on.
	Cluster cluster.Options
	// Manifests are files, relative to the repository's root, to apply before the manager starts: other CRDs, say.
	Manifests []string
	// ManagerArgs are added to the manager's flags.
	ManagerArgs []string
	// Injection installs the shipped webhook, and has the manager serve it.
	Injection bool
	// NoManager leaves Manager nil.
	NoManager bool
}

// Run runs the package's specs. Eventually waits up to two minutes by default, and Consistently for two seconds.
func Run(t *testing.T, options Options) {
	t.Helper()
	// Several suites share the cores. The control plane and kubectl would spend much of their time collecting garbage,
	// and on threads that spin in search of work.
	t.Setenv("GOGC", "400")
	t.Setenv("GOMAXPROCS", "1")
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(150 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(200 * time.Millisecond)

	BeforeSuite(func(ctx context.Context) { start(ctx, options) })
	if !options.NoManager {
		BeforeEach(superviseManager)
	}
	RunSpecs(t, t.Name())
}

func start(ctx context.Context, options Options) {
	var err error
	options.Cluster.Audit = true
	Cluster, err = cluster.Start(ctx, options.Cluster)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(Cluster.Stop)
	Client = NewClient(Cluster.User)

	for _, file := range options.Manifests {
		Expect(Cluster.Kubectl(ctx, "", "apply", "--server-side", "-f", cluster.Path(file))).Error().NotTo(HaveOccurred())
	}
	if len(options.Manifests) > 0 {
		AwaitCRDs()
	}
	if options.Injection {
		Webhook, err = Cluster.InstallWebhook(ctx)
		Expect(err).NotTo(HaveOccurred())
		options.ManagerArgs = append(options.ManagerArgs, Webhook.ManagerArgs...)
	}
	if !options.NoManager {
		Manager, err = Cluster.NewManager(ctx, options.ManagerArgs...)
		Expect(err).NotTo(HaveOccurred())
		Manager.Env = []string{"GOGC=", "GOMAXPROCS="}
	}
}

// NewClient is Client for another user.
func NewClient(user cluster.User) client.WithWatch {
	GinkgoHelper()
	c, err := user.Client()
	Expect(err).NotTo(HaveOccurred())
	return c
}

// superviseManager gives each spec a running manager, fails a spec in which it panicked, and shows its log on failure.
func superviseManager() {
	if !Manager.Running() {
		Expect(Manager.Start()).To(Succeed())
	}
	offset := len(Manager.Log())
	DeferCleanup(func() {
		log := Manager.Log()[offset:]
		GinkgoWriter.Printf("The manager's log:\n%s", log[max(0, len(log)-16<<10):])
		Expect(log).NotTo(MatchRegexp(`(?m)^panic: |^fatal error: |Observed a panic`))
	})
}

// RestartManager stops the manager gracefully and starts it with extra flags, which last until the spec ends.
// For other ways, call Manager's Stop, Kill and Start.
func RestartManager(extraArgs ...string) {
	GinkgoHelper()
	Expect(Manager.Stop()).To(Succeed())
	if usual := Manager.Args; len(extraArgs) > 0 {
		Manager.Args = slices.Concat(usual, extraArgs)
		DeferCleanup(func() error {
			Manager.Args = usual
			return Manager.Stop()
		})
	}
	Expect(Manager.Start()).To(Succeed())
}

// RecordRequests returns a function that lists the manager's requests from now on.
func RecordRequests() func() []cluster.Request {
	GinkgoHelper()
	all := func() []cluster.Request {
		requests, err := Cluster.Requests("upkeep")
		Expect(err).NotTo(HaveOccurred())
		return requests
	}
	offset := len(all())
	return func() []cluster.Request { return all()[offset:] }
}

// AwaitCRDs returns once every CRD is served. It asks again, since kubectl wait fails on a CRD that has no conditions yet.
func AwaitCRDs() {
	GinkgoHelper()
	Eventually(func() error {
		_, err := Cluster.Kubectl(context.Background(), "", "wait", "--for=condition=Established", "crd", "--all")
		return err
	}).Should(Succeed())
}
