package engine_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"upkeep.dev/upkeep/controllers"
	"upkeep.dev/upkeep/test/internal/harness"
)

var _ = It("runs inside a user's own test process, as docs/install.md shows", func(ctx context.Context) {
	Expect(harness.Manager.Stop()).To(Succeed())
	mgr, err := controllers.Setup(ctx, harness.Cluster.Config,
		manager.Options{Metrics: server.Options{BindAddress: "0"}},
		controllers.Options{SystemNamespace: "default"})
	Expect(err).NotTo(HaveOccurred())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }() // The context ends with the spec.
	DeferCleanup(func() { Eventually(stopped).Should(Receive(Succeed())) })

	a := newApp().govern(idle("web"))
	a.set("two")
	Eventually(a.Deployment).WithArguments("web").Should(HaveField("Spec.Template.Annotations", HaveKey("upkeep.dev/restarted-at")))
})
