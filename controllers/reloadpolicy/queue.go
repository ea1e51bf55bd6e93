package reloadpolicy

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"upkeep.dev/upkeep/controllers/internal/cluster"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

// lateQueue lets one controller wake another, which may not have started yet.
type lateQueue struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[outcome.Ref]
	early []outcome.Ref
}

// source is for the controller that is to be woken.
func (l *lateQueue) source() cluster.Source {
	return func(_ context.Context, q workqueue.TypedRateLimitingInterface[outcome.Ref]) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, name := range l.early {
			q.Add(name)
		}
		l.queue, l.early = q, nil
		return nil
	}
}

func (l *lateQueue) addAfter(name outcome.Ref, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queue == nil {
		l.early = append(l.early, name)
	} else {
		l.queue.AddAfter(name, delay)
	}
}
