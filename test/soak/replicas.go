package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/test/internal/cluster"
)

// replica is one manager process.
type replica struct {
	*cluster.Process
	name, metrics string
	// claim is its last write to the lease, which holds its identity.
	claim atomic.Pointer[[]byte]
}

func (r *replica) noteClaim(body []byte) {
	if len(body) > 0 {
		r.claim.Store(&body)
	}
}

func (r *replica) holds(lease *coordinationv1.Lease) bool {
	claim, holder := r.claim.Load(), ptr.Deref(lease.Spec.HolderIdentity, "")
	return claim != nil && holder != "" && bytes.Contains(*claim, []byte(holder))
}

// replicas are two managers under leader election, kept running as by a kubelet.
type replicas struct {
	client  client.Client
	journal *journal
	all     []*replica

	mu      sync.Mutex
	stopped bool
}

// startReplicas has the webhook's calls go to only one of them, so that some writes meet no webhook.
func startReplicas(ctx context.Context, c *cluster.Cluster, live client.Client, p *proxy, j *journal, inject []string) (*replicas, error) {
	rs := &replicas{client: live, journal: j}
	spare, err := freeAddress(ctx)
	if err != nil {
		return nil, err
	}
	uncalled := append(slices.Clone(inject), "--injection-bind-address="+spare, "--injection-cert-path="+c.Dir+"/uncalled")
	for name, args := range map[string][]string{"manager-a": inject, "manager-b": uncalled} {
		address, err := freeAddress(ctx)
		if err != nil {
			return nil, err
		}
		r, kubeconfig := &replica{name: name, metrics: address}, filepath.Join(c.Dir, name+".kubeconfig")
		r.Process, err = c.NewManager(ctx, append(args, "--kubeconfig="+kubeconfig, "--leader-elect", "--zap-log-level=debug",
			"--metrics-secure=false", "--metrics-bind-address="+address)...)
		if err != nil {
			return nil, err
		}
		if err := p.admit(r, kubeconfig); err != nil {
			return nil, err
		}
		if err := r.Start(); err != nil {
			return nil, err
		}
		rs.all = append(rs.all, r)
	}
	return rs, nil
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (rs *replicas) stop() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.stopped = true
	for _, r := range rs.all {
		r.Kill()
	}
}

func (rs *replicas) lease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	return lease, rs.client.Get(ctx, client.ObjectKey{Namespace: cluster.SystemNamespace, Name: "upkeep"}, lease)
}

func (rs *replicas) leader(ctx context.Context) (*replica, error) {
	lease, err := rs.lease(ctx)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(rs.all, func(r *replica) bool { return r.holds(lease) }); at >= 0 {
		return rs.all[at], nil
	}
	return nil, errors.New("no replica holds the lease")
}

// kill sends SIGKILL and starts the victims again. It frees their lease, to save the fifteen seconds that it takes to lapse.
func (rs *replicas) kill(ctx context.Context, victims ...*replica) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.stopped {
		return nil
	}
	var errs []error
	for _, r := range victims {
		r.Kill()
	}
	for _, r := range victims {
		errs = append(errs, rs.free(ctx, r), r.Start())
	}
	return errors.Join(errs...)
}

func (rs *replicas) free(ctx context.Context, dead *replica) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := rs.lease(ctx)
		if err != nil || !dead.holds(lease) {
			return err
		}
		lease.Spec.HolderIdentity = nil
		return rs.client.Update(ctx, lease)
	})
}

// elect makes r the leader, by keeping the present one down until r has the lease.
func (rs *replicas) elect(ctx context.Context, r *replica) error {
	former, err := rs.leader(ctx)
	if err != nil || former == r {
		return err
	}
	former.Kill()
	if err := rs.free(ctx, former); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		lease, err := rs.lease(ctx)
		return r.holds(lease), err
	})
	return errors.Join(err, former.Start())
}

// restart sends SIGTERM and starts the replica again.
func (rs *replicas) restart(r *replica) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return errors.Join(r.Stop(), r.Start())
}

var (
	panicked = regexp.MustCompile(`(?m)^panic: .*|^fatal error: .*|Observed a panic.*`)
	// A manager may exit if it cannot renew its lease, or if it cannot reach the API server as it starts.
	excusedExit = regexp.MustCompile(`"The manager stopped".*(leader election lost|INTERNAL_ERROR|injected|failed to get server groups)`)
)

// revive starts the replicas that have exited by themselves, and judges why they did.
func (rs *replicas) revive() error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var errs []error
	for _, r := range rs.all {
		if r.Running() {
			continue
		}
		log := r.Log()
		if life := log[max(0, strings.LastIndex(log, "Starting Upkeep")):]; !excusedExit.MatchString(life) {
			rs.journal.violate("%s exited; its log ends:\n%s", r.name, life[max(0, len(life)-1000):])
		}
		rs.journal.logf("%s has exited, and is started again", r.name)
		errs = append(errs, r.Start())
	}
	return errors.Join(errs...)
}

func (rs *replicas) checkLogs() {
	for _, r := range rs.all {
		if line := panicked.FindString(r.Log()); line != "" {
			rs.journal.violate("%s panicked: %s", r.name, line)
		}
	}
}

func (r *replica) goroutines(ctx context.Context) (count int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.metrics+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(metrics), "\ngo_goroutines ")
	if _, err := fmt.Sscan(value, &count); err != nil {
		return 0, fmt.Errorf("reading the metric go_goroutines: %w", err)
	}
	return count, nil
}
