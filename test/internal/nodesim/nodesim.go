// Package nodesim stands in for the scheduler and the kubelets, and records the configuration that each pod started
// with. It shares no code with the controllers, so that tests can check them against it.
//
// A pod is bound to a node that its selector and affinity allow. It stays Pending while a ConfigMap, Secret, key or
// claim that it requires is missing. Then it runs, and becomes ready unless
//
//   - a value that it consumes is [Broken], or its image is, or it mounts an NFS volume from [UnreachableServer], or
//   - its namespace is held.
//
// A pod that consumes the value [Crashes] or [CrashesLate] goes into a crash loop. Each time that a container
// restarts, it reads its configuration again.
//
// A Job's pod completes where another would become ready. A deleted pod goes at once.
package nodesim

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// NodeCount is the number of nodes, named node-1 and so on, and so the size of a DaemonSet.
	NodeCount = 3
	// Broken keeps a pod from ever becoming ready, as its image or as the value of a variable or file.
	Broken = "broken"
	// UnreachableServer does the same as the server of a mounted NFS volume.
	UnreachableServer = "unreachable"
	// Crashes is a value on which containers exit as they start.
	Crashes = "crashes"
	// CrashesLate is one on which they become ready, and exit two seconds later.
	CrashesLate = "crashes-late"
	// ExitCode is that of a container that crashes.
	ExitCode = 78
	// RoomAnnotation on a pod is NAME=COUNT. The nodes have room for that many pods with the same annotation in a
	// namespace, and the rest are Unschedulable.
	RoomAnnotation = "nodesim.upkeep.dev/room"
)

// Simulator is a set of running nodes.
type Simulator struct {
	client client.Client
	// live bypasses the cache, so that a pod which starts after a write has seen it.
	live client.Reader

	held           sync.Map
	bound, started atomic.Uint32
	// scheduling lets one pod at a time look for room.
	scheduling sync.Mutex

	cancel context.CancelFunc
	done   chan error
}

// Start registers the nodes and runs their pods until Stop. Errors go to output.
func Start(ctx context.Context, config *rest.Config, output io.Writer) (*Simulator, error) {
	mgr, err := manager.New(config, manager.Options{
		Logger:  logr.FromSlogHandler(slog.NewTextHandler(output, nil)),
		Metrics: server.Options{BindAddress: "0"},
	})
	if err != nil {
		return nil, err
	}
	s := &Simulator{client: mgr.GetClient(), live: mgr.GetAPIReader(), done: make(chan error, 1)}
	for i := range NodeCount {
		if err := s.client.Create(ctx, newNode(fmt.Sprintf("node-%d", i+1))); err != nil {
			return nil, err
		}
	}
	err = builder.ControllerManagedBy(mgr).
		For(&corev1.Pod{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8, SkipNameValidation: new(true)}).
		Complete(reconcile.AsReconciler(s.client, podReconciler{s}))
	if err != nil {
		return nil, err
	}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() { s.done <- mgr.Start(ctx) }()
	return s, nil
}

// Stop leaves the pods as they are.
func (s *Simulator) Stop() error {
	s.cancel()
	return <-s.done
}

// Hold keeps the namespace's pods from becoming ready, and its Jobs from completing. Ready pods stay ready.
func (s *Simulator) Hold(namespace string) { s.held.Store(namespace, true) }

// Release ends a Hold.
func (s *Simulator) Release(namespace string) { s.held.Delete(namespace) }

func newNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"},
		},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "simulated"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}
