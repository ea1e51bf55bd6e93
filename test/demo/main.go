// Command demo runs Upkeep on a throwaway control plane, and plays the scenarios of config/samples or leaves the
// cluster to the user.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/nodesim"
	"upkeep.dev/upkeep/test/internal/scenario"
)

const introduction = `Starting a throwaway cluster on loopback. etcd, kube-apiserver, kube-controller-manager, kubectl and
Upkeep's manager are real. The nodes are SIMULATED: no container runs, and what a pod "reads" is the
config that existed when it started. Your own kubeconfig is not touched.
`

const invitation = `
The cluster is up. In another terminal:

  export KUBECONFIG=%s
  export PATH=%s:%s:$PATH
  kubectl apply -f config/samples/1-stale-subpath/1-app.yaml
  kubectl get upkeep,pods

A pod whose image, variable or mounted file is "broken" never becomes ready. Logs are in %s.
Ctrl-C removes everything.
`

func main() {
	playground := flag.Bool("playground", false, "leave the cluster up instead of playing the scenarios")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *playground)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, playground bool) (err error) {
	fmt.Print(introduction)
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()

	if _, err := c.Kubectl(ctx, "", "apply", "-k", cluster.Path("config/admission")); err != nil {
		return err
	}
	webhook, err := c.InstallWebhook(ctx)
	if err != nil {
		return err
	}
	manager, err := c.NewManager(ctx, append(webhook.ManagerArgs, flag.Args()...)...)
	if err != nil {
		return err
	}
	if err := errors.Join(manager.Start(), webhook.Await(ctx)); err != nil {
		return err
	}
	if playground {
		return invite(ctx, c)
	}
	if err := playAll(ctx, c); err != nil {
		return fmt.Errorf("%w\nThe manager's log:\n%s", err, manager.Log())
	}
	return nil
}

func invite(ctx context.Context, c *cluster.Cluster) error {
	kubectl, err := cluster.Tool(ctx, "kubectl")
	if err != nil {
		return err
	}
	fmt.Printf(invitation, c.Kubeconfig, cluster.Path("bin"), filepath.Dir(kubectl), c.Dir)
	<-ctx.Done()
	return nil
}

func playAll(ctx context.Context, c *cluster.Cluster) error {
	scenarios := scenario.All(true)
	for i, s := range scenarios {
		fmt.Printf("\n━━ %d. %s\n\n", i+1, s.Title)
		stage := scenario.Stage{User: c.User, Namespace: fmt.Sprint("scenario-", i+1), Inspector: simulated{}, Out: os.Stdout}
		if err := c.CreateNamespace(ctx, stage.Namespace); err != nil {
			return err
		}
		if err := s.Play(ctx, stage); err != nil {
			return err
		}
	}
	fmt.Printf("\nAll %d scenarios passed. `make playground` gives you this cluster for your own YAML.\n", len(scenarios))
	return nil
}

// simulated answers from the record that the simulated nodes keep.
type simulated struct{}

func (simulated) Env(_ context.Context, pod *corev1.Pod, name string) (string, error) {
	started, _ := nodesim.StartedWith(pod)
	return started.Env[name], nil
}

func (simulated) File(_ context.Context, pod *corev1.Pod, path string) (string, error) {
	started, _ := nodesim.StartedWith(pod)
	return started.Files[path], nil
}

func (simulated) Mounts(_ context.Context, pod *corev1.Pod) ([]string, error) {
	started, _ := nodesim.StartedWith(pod)
	return slices.Collect(maps.Keys(started.Mounts)), nil
}
