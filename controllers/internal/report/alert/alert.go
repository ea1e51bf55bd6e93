// Package alert posts the Events that people want to hear of to a chat service or a webhook.
package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/api/v1alpha1"
)

const (
	// gather is how long alerts are collected into one message. The services allow about one a second.
	gather = time.Second
	// maxText keeps a message under Google Chat's limit, the lowest. What does not fit is counted.
	maxText  = 3500
	attempts = 3
	// farewell is how long the last message may delay a shutdown.
	farewell = 2 * time.Second
)

// Alerts of trouble go first in a message, so that a flood of restarts cannot push them out.
var (
	trouble = []string{
		v1alpha1.ReasonRolloutFailed, v1alpha1.ReasonRolledBack, v1alpha1.ReasonHalted,
		v1alpha1.ReasonKnownBad, v1alpha1.ReasonApprovalRequired, v1alpha1.ReasonReloadFail,
	}
	actions = []string{
		v1alpha1.ReasonRestarted, v1alpha1.ReasonReloaded, v1alpha1.ReasonDeleted, v1alpha1.ReasonFrozen, v1alpha1.ReasonWaitingForWindow,
	}
)

// Sender queues alerts and posts them in the background, so a receiver can delay nothing.
type Sender struct {
	endpoint *Endpoint
	sink     sink
	heading  string

	mu      sync.Mutex
	lines   []string
	omitted int
}

// FromEnvironment reads Reloader's ALERT_* variables. The sender is nil if alerts are off.
// A note tells of a variable that does not do what it may seem to.
func FromEnvironment(getenv func(string) string) (sender *Sender, note string, err error) {
	get := func(name string) string { return strings.TrimSpace(getenv("ALERT_" + name)) }
	if !strings.EqualFold(get("ON_RELOAD"), "true") {
		if get("WEBHOOK_URL")+get("SINK")+get("WEBHOOK_PROXY")+get("ADDITIONAL_INFO") != "" {
			note = "no alerts are sent, since ALERT_ON_RELOAD is not true"
		}
		return nil, note, nil
	}
	if get("WEBHOOK_URL") == "" {
		return nil, "", errors.New("ALERT_ON_RELOAD is true, but ALERT_WEBHOOK_URL is not set")
	}
	sender = &Sender{heading: get("ADDITIONAL_INFO")}
	if sender.endpoint, err = NewEndpoint(get("WEBHOOK_URL"), get("WEBHOOK_PROXY")); err != nil {
		return nil, "", fmt.Errorf("ALERT_WEBHOOK_URL, ALERT_WEBHOOK_PROXY: %w", err)
	}
	sender.sink = sinks[strings.ToLower(cmp.Or(get("SINK"), "raw"))]
	if sender.sink == nil {
		sender.sink, note = raw, "alerts are sent as plain text, since ALERT_SINK is not slack, teams or gchat"
	}
	return sender, note, nil
}

// Notify queues an Event if it is worth an alert. It never blocks.
func (s *Sender) Notify(regarding *corev1.ObjectReference, reason, note string) {
	urgent := slices.Contains(trouble, reason)
	if !urgent && !slices.Contains(actions, reason) {
		return
	}
	line := regarding.Kind + "/" + regarding.Name
	if regarding.Namespace != "" {
		line += " in " + regarding.Namespace
	}
	line += ": " + reason + ": " + strings.Join(strings.Fields(note), " ")

	s.mu.Lock()
	defer s.mu.Unlock()
	if urgent {
		s.lines = slices.Insert(s.lines, 0, line)
	} else {
		s.lines = append(s.lines, line)
	}
	for len(s.lines) > 1 && len(strings.Join(s.lines, "\n")) > maxText {
		s.lines, s.omitted = s.lines[:len(s.lines)-1], s.omitted+1
	}
}

// Start posts until ctx ends.
func (s *Sender) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, s.post, gather)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	s.post(last)
	return nil
}

func (s *Sender) post(ctx context.Context) {
	text := s.take()
	if text == "" {
		return
	}
	contentType, body := s.sink(text)
	var err error
	retries := wait.Backoff{Duration: 2 * gather, Factor: 2, Steps: attempts}
	if wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) {
		err = s.endpoint.Post(ctx, contentType, body)
		return err == nil, nil
	}) != nil {
		log.FromContext(ctx).Error(err, "An alert is lost; its Events are not")
	}
}

func (s *Sender) take() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines, omitted := s.lines, s.omitted
	s.lines, s.omitted = nil, 0
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; see kubectl events", omitted))
	}
	if len(lines) > 0 && s.heading != "" {
		lines = slices.Insert(lines, 0, s.heading)
	}
	return strings.Join(lines, "\n")
}
