package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/cmd/kubectl-upkeep/internal/ui"
	"upkeep.dev/upkeep/controllers/preview"
)

// This file is wait --delivered. It reads the policies' statuses and then the pods, until no pod may have an old value.

// deliveryWait is one such wait.
type deliveryWait struct {
	*plugin
	delivery *preview.Delivery
	// left is the last judgement, and stuck means that waiting would end none of it.
	left  []preview.Left
	stuck bool
	// obstacle is the error of the last reading.
	obstacle error
}

func (p *plugin) newDeliveryWait(assumeReread bool) *deliveryWait {
	return &deliveryWait{plugin: p, delivery: preview.NewDelivery(p.config, p.previewOptions(), assumeReread)}
}

// forPolicy waits until a policy is Ready with nothing postponed, and for a reload policy until its pods have their config.
func (w *deliveryWait) forPolicy(ctx context.Context, key policyKey) error {
	last, err := w.follow(ctx, key, func(s standing) (bool, error) {
		heading := s.text(w.report(), false)
		ready, err := isReady(s)
		settled := ready && len(postponed.among(s.Counts.Reasons)) == 0
		if settled {
			err = mayLack(s)
		}
		if !settled || err != nil || !isReloadPolicy(s.Kind) {
			w.left, w.stuck = nil, false
			w.report().Show(heading)
			return settled, err
		}
		return w.round(ctx, heading, func() ([]preview.Left, error) {
			return w.delivery.OfPolicy(ctx, v1alpha1.ObjectStatus{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name}, s.Objects,
				func(_, workload v1alpha1.ObjectStatus) preview.Report { return s.reportOn(workload) })
		})
	})
	if err != nil && ctx.Err() != nil && (len(w.left) > 0 || w.obstacle != nil) {
		err = w.timedOut(ctx)
	}
	if last.Name == "" {
		return err
	}
	result := struct {
		standing
		Left []preview.Left `json:"left,omitempty"`
	}{last, w.left}
	return errors.Join(err, emit(w.plugin, result, noText))
}

// forSource waits for a ConfigMap's or Secret's present value, or for its first from the time after on.
func (w *deliveryWait) forSource(ctx context.Context, kind, name string, after time.Time) error {
	title := kind + "/" + name
	change, err := w.delivery.Change(kind, types.NamespacedName{Namespace: w.namespace, Name: name}, after)
	if err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, pace, true, func(ctx context.Context) (bool, error) {
		made, err := change.Made(ctx)
		if !made && err == nil {
			w.report().Show(fmt.Sprintf("%s has not changed since %s\n", title, timestamp(after)))
		}
		return made, w.note(err)
	})
	if wait.Interrupted(err) {
		return errors.Join(fmt.Errorf("%w, with no change of %s", context.Cause(ctx), title), w.obstacle)
	} else if err != nil {
		return err
	}

	governors := &governors{plugin: w.plugin, all: map[policyKey]*governor{}}
	err = wait.PollUntilContextCancel(ctx, pace, true, func(ctx context.Context) (bool, error) {
		return w.round(ctx, "", func() ([]preview.Left, error) {
			for {
				governors.refresh(ctx)
				known := len(governors.all)
				left, err := change.Left(ctx, governors.reportOn)
				if err != nil || len(governors.all) == known { // Otherwise it has met a policy that has yet to be asked.
					return left, err
				}
			}
		})
	})
	if wait.Interrupted(err) {
		err = w.timedOut(ctx)
	}
	return errors.Join(err, emit(w.plugin, listOf(w.left), func() string {
		if err != nil {
			return ""
		}
		return fmt.Sprintf("%s is delivered: no running container has an earlier value.\n", title)
	}))
}

// round judges once, and shows the result under a heading. It fails if all that is left is stuck for a second time in a
// row: the objects are not read at one instant, so a rollout that is just beginning can look like none.
func (w *deliveryWait) round(ctx context.Context, heading string, judge func() ([]preview.Left, error)) (done bool, err error) {
	began := time.Now()
	left, err := judge()
	if err != nil {
		return false, w.note(err)
	}
	wasStuck := w.stuck
	w.left, w.obstacle = left, nil
	w.stuck = len(left) > 0 && !slices.ContainsFunc(left, func(l preview.Left) bool { return !l.Stuck })
	w.report().Show(heading + w.leftText())
	if len(left) == 0 {
		return true, nil
	}
	if w.stuck && wasStuck {
		return false, fmt.Errorf("%s, and waiting will not change that", w.summary())
	}
	sleep(ctx, max(time.Second, 2*time.Since(began))) // A reading lists whole namespaces.
	return false, nil
}

// note keeps the error of a reading for the timeout's message, and returns it if reading again would not help.
func (w *deliveryWait) note(err error) error {
	if _, final := errors.AsType[preview.FinalError](err); final {
		return err
	}
	if !wait.Interrupted(err) {
		w.obstacle = err
	}
	return unlessTransient(err)
}

func (w *deliveryWait) timedOut(ctx context.Context) error {
	if len(w.left) == 0 {
		return errors.Join(context.Cause(ctx), w.obstacle)
	}
	return errors.Join(fmt.Errorf("%w: %s", context.Cause(ctx), w.summary()), w.obstacle)
}

func (w *deliveryWait) summary() string {
	first, pods := objectTitle(w.left[0].ObjectStatus, w.namespace), map[types.NamespacedName]bool{}
	for _, l := range w.left {
		pods[types.NamespacedName{Namespace: l.Namespace, Name: l.Name}] = true
	}
	if len(pods) > 1 {
		first += fmt.Sprintf(" and %d more", len(pods)-1)
	}
	return "delivery is not certain for " + first
}

// leftText lists first the pods that need a person.
func (w *deliveryWait) leftText() string {
	const most = 20
	var stuck, waiting [][]string
	for _, l := range w.left {
		if title := "  " + objectTitle(l.ObjectStatus, w.namespace); l.Stuck {
			stuck = append(stuck, []string{title, w.report().Paint(ui.Red, l.Reason), l.Message})
		} else {
			waiting = append(waiting, []string{title, w.report().Paint(ui.Yellow, l.Reason), l.Message})
		}
	}
	rows := slices.Concat(stuck, waiting)
	if len(rows) > most {
		return ui.Table(rows[:most]) + fmt.Sprintf("  and %d more; -o json lists all\n", len(rows)-most)
	}
	return ui.Table(rows)
}
