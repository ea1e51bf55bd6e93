package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/controllers/internal/model/hook"
	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

const (
	// parallelVisits is how many pods of one workload are visited at once.
	parallelVisits = 16
	// planLifetime is how long one plan serves the visits that it asked for. Those that have not begun by then are planned
	// again, since the source may have changed, or a pod may have failed.
	planLifetime = time.Second
)

// visit carries out a plan's visits, and plans the workload again.
func (a *action[Memo]) visit(ctx context.Context, visits []rollout.Visit) {
	planned, errs := a.Clock.Now(), make([]error, len(visits))
	workqueue.ParallelizeUntil(ctx, parallelVisits, len(visits), func(i int) {
		if i < parallelVisits || a.Clock.Since(planned) < planLifetime {
			errs[i] = a.visitPod(ctx, &visits[i])
		}
	})
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	a.replan(ctx)
	a.err = cmp.Or(cmp.Or(errs...), a.err)
}

func (a *action[Memo]) visitPod(ctx context.Context, v *rollout.Visit) error {
	w := a.result.workload
	var failure *hook.FailedError
	if v.Call != nil {
		err := a.Reloader.Call(ctx, w.Namespace, v.Pod, v.Call)
		if err != nil && !errors.As(err, &failure) {
			return err
		}
		log.FromContext(ctx).Info("Called a reload hook",
			"workload", w.Ref().String(), "workloadNamespace", w.Namespace, "pod", v.Pod, "failure", err)
	}
	return a.Reloader.Annotate(ctx, w.Namespace, v.Pod, v.UID, v.After(failure, a.Clock.Now()))
}
