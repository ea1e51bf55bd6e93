package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// This file asks a policy for a fresh evaluation. A change of a source does not change a policy's generation, so only a
// status that answers such a request is known to take it in.

// answerTime is how long a command waits for the manager, if it can go on without.
const answerTime = 10 * time.Second

var errNoAnswer = errors.New("no answer from the manager; is it running?")

func (p *plugin) annotate(ctx context.Context, policy policyKey, key, value string) error {
	return explainAbsence(setAnnotations(ctx, p.clientOf(policy), policy.name, map[string]*string{key: &value}))
}

// request asks for the evaluation. If another's request overtakes this one, the answer to that is fresher still.
func (p *plugin) request(ctx context.Context, key policyKey) error {
	return p.annotate(ctx, key, v1alpha1.RequestedAtAnnotation, timestamp(time.Now()))
}

// follow makes a request, and then gives each status that answers it to done. It returns the last status that it saw.
func (p *plugin) follow(ctx context.Context, key policyKey, done func(standing) (bool, error)) (last standing, err error) {
	if err := p.request(ctx, key); err != nil {
		return last, err
	}
	err = wait.PollUntilContextCancel(ctx, pace, true, func(ctx context.Context) (bool, error) {
		policy, err := p.clientOf(key).Get(ctx, key.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return false, err
		} else if err != nil {
			return false, unlessTransient(err)
		}
		last, err = standingOf(policy)
		if err != nil || !last.answered {
			return false, err
		}
		return done(last)
	})
	switch {
	case !wait.Interrupted(err):
		return last, err
	case !last.answered:
		return last, fmt.Errorf("%w, with %w", context.Cause(ctx), errNoAnswer)
	}
	return last, fmt.Errorf("%w, with %s still at %s", context.Cause(ctx), last.title(), last.Reason)
}

// freshStanding returns the first status that answers a request. With an error, it may return an earlier one.
func (p *plugin) freshStanding(ctx context.Context, key policyKey) (standing, error) {
	return p.follow(ctx, key, func(standing) (bool, error) { return true, nil })
}

// unlessTransient returns the error of a read if trying again would not help. A release should not fail because the API
// server restarts.
func unlessTransient(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return err
	}
	return nil
}
