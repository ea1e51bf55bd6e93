package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/test/internal/cluster"
)

const (
	// editsPerRound is low enough that most workloads see one change or none, which keeps the count of restarts telling.
	editsPerRound = 40
	longestPause  = 200 * time.Millisecond
	// patience bounds each wait for the cluster to come to rest.
	patience = 2 * time.Minute
	// stall is how long a wait lasts before Kubernetes' controllers are started afresh. When their watches break, or a
	// name is reused at once, they can wait for a pod that they will never see, or overlook one that has lost its owner.
	stall = 30 * time.Second
	// spareGoroutines allows for idle connections, and for Events that wait to be sent again.
	spareGoroutines = 5
)

// soak is one run.
type soak struct {
	options
	*world
	cluster  *cluster.Cluster
	journal  *journal
	witness  *witness
	proxy    *proxy
	replicas *replicas

	undealt []fault
	decks   int
	// steady means that the leader is now left alive, so that a leak has time to show.
	steady bool
	// blind means that in this round, the manager may have missed the order in which things happened.
	blind atomic.Bool
}

func start(ctx context.Context, o options) (*soak, error) {
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return nil, err
	}
	s := &soak{options: o, cluster: c, journal: newJournal()}
	if err := s.assemble(ctx); err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *soak) assemble(ctx context.Context) error {
	live, err := s.cluster.Client()
	if err != nil {
		return err
	}
	s.world = newWorld(live, rand.New(rand.NewPCG(s.seed, 0)))
	if s.witness, err = newWitness(s.cluster.Config, s.world, s.journal); err != nil {
		return err
	}
	if s.proxy, err = startProxy(s.cluster.Config.Host, s.witness); err != nil {
		return err
	}
	if err := s.populate(ctx, s.cluster.User); err != nil {
		return err
	}
	webhook, err := s.cluster.InstallWebhook(ctx)
	if err != nil {
		return err
	}
	if s.replicas, err = startReplicas(ctx, s.cluster, live, s.proxy, s.journal, webhook.ManagerArgs); err != nil {
		return err
	}
	if err := webhook.Await(ctx); err != nil {
		return err
	}
	return s.populatePinned(ctx, s.cluster.User)
}

func (s *soak) stop() error {
	if s.replicas != nil {
		s.replicas.stop()
	}
	if s.proxy != nil {
		s.proxy.close()
	}
	return s.cluster.Stop()
}

func (s *soak) play(ctx context.Context) error {
	// Either replica may lead in the end, and the one that the webhook's calls go to has more goroutines.
	baselines := map[*replica]int{}
	for _, r := range s.replicas.all {
		var err error
		if baselines[r], err = s.warmUp(ctx, r); err != nil {
			return fmt.Errorf("before any fault: %w", err)
		}
	}
	for round := 1; s.journal.total(edits) < s.changes || s.journal.total(strikes) < s.faults; round++ {
		s.journal.logf("round %d", round)
		began := time.Now()
		if err := s.round(ctx, round); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
		fmt.Printf("round %d took %.0fs; so far %d edits, %d faults, %d actions\n",
			round, time.Since(began).Seconds(), s.journal.total(edits), s.journal.total(strikes), s.journal.total(actions))
	}
	if err := s.await(ctx, s.checkCopies); err != nil {
		return err
	}
	return s.checkGoroutines(ctx, baselines)
}

// warmUp returns a replica's goroutines as a leader at rest. Some start with its first Event, and some watches with a
// PruneSet's first plan, so it is given a restart to make and a release to prune.
func (s *soak) warmUp(ctx context.Context, r *replica) (int, error) {
	if err := s.settle(ctx); err != nil {
		return 0, err
	}
	if err := s.replicas.elect(ctx, r); err != nil {
		return 0, err
	}
	if err := errors.Join(s.changeConfig(ctx, s.apps[0]), s.releases.apply(ctx), s.releases.conclude(ctx)); err != nil {
		return 0, err
	}
	if err := s.settle(ctx); err != nil {
		return 0, err
	}
	return r.goroutines(ctx)
}

func (s *soak) round(ctx context.Context, number int) error {
	s.blind.Store(false)
	if err := errors.Join(s.await(ctx, s.untidyAtRest), s.beginIncident(ctx, number), s.beginRollback(ctx, number)); err != nil {
		return err
	}
	if err := errors.Join(s.beginServed(ctx, number), s.beginMishap(ctx, number), s.beginPinned(ctx, number)); err != nil {
		return err
	}
	// Some faults lie in wait for a request that never comes, so more are set than have to strike.
	faultRate := 1.3 * float64(s.faults) / float64(s.changes)
	for range editsPerRound {
		if !s.steady && s.journal.total(edits) >= s.changes*2/3 {
			s.steady, s.undealt = true, nil
		}
		if s.random.Float64() < faultRate {
			if err := s.nextFault()(s, ctx); err != nil {
				return fmt.Errorf("making a fault: %w", err)
			}
		}
		if err := s.edit(ctx, s.journal); err != nil {
			return err
		}
		time.Sleep(time.Duration(s.random.Int64N(int64(longestPause))))
	}
	if err := errors.Join(
		s.conclude(ctx, s.journal), s.endIncident(ctx, number), s.endRollback(ctx, number), s.endServed(ctx, number), s.endPinned(ctx, number),
	); err != nil {
		return err
	}
	finish := s.settle
	if number%3 == 0 {
		finish = s.askForReady // While work is still under way, which tests that Ready is not said early.
	}
	if err := finish(ctx); err != nil {
		return err
	}
	return s.endMishap(ctx) // Last, since the other work would end while it waits.
}

// await polls until check has no complaint, and otherwise returns its last.
func (s *soak) await(ctx context.Context, check func(context.Context) error) error {
	var complaint error
	stalled := time.Now().Add(stall)
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		if time.Now().After(stalled) {
			s.journal.logf("the controller manager is started afresh, after: %v", complaint)
			fmt.Println("a wait has stalled, so the controller manager is started afresh")
			stalled = time.Now().Add(stall)
			s.cluster.ControllerManager.Kill()
			if err := s.cluster.ControllerManager.Start(); err != nil {
				return false, err
			}
		}
		complaint = errors.Join(s.replicas.revive(), check(ctx))
		return complaint == nil, s.journal.verdict()
	})
	if err != nil {
		return errors.Join(err, complaint)
	}
	return nil
}

func (s *soak) checkGoroutines(ctx context.Context, baselines map[*replica]int) error {
	return s.await(ctx, func(ctx context.Context) error {
		leader, err := s.replicas.leader(ctx)
		if err != nil {
			return err
		}
		count, err := leader.goroutines(ctx)
		if err != nil {
			return err
		}
		baseline := baselines[leader]
		if count > baseline+spareGoroutines {
			return fmt.Errorf("goroutine leak: %s had %d at rest before any fault, and has %d now", leader.name, baseline, count)
		}
		fmt.Printf("the goroutines of the leader, %s: %d before, %d after\n", leader.name, baseline, count)
		return nil
	})
}

func (s *soak) saveEvidence(ctx context.Context) error {
	objects, _ := s.cluster.Kubectl(ctx, "", "get", "upkeep,all,configmaps", "-A", "-o=yaml", "--show-managed-fields", "--request-timeout=30s")
	files := map[string]string{"journal.log": s.journal.String(), "objects.yaml": objects}
	for _, r := range s.replicas.all {
		files[r.name+".log"] = r.Log()
	}
	errs := []error{fmt.Errorf("the evidence is in %s", s.evidence), os.MkdirAll(s.evidence, 0o750)}
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(s.evidence, name), []byte(content), 0o600))
	}
	return errors.Join(errs...)
}

func keyOf(object client.Object) string { return client.ObjectKeyFromObject(object).String() }
