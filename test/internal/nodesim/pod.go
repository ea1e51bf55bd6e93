package nodesim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const pollInterval = 300 * time.Millisecond

// errWaiting means that the pod can move on only after a change that is not an event on the pod.
var errWaiting = errors.New("waiting")

type podReconciler struct{ *Simulator }

// Reconcile takes a pod one step through its life. Each step is a write, whose event brings the next.
func (s podReconciler) Reconcile(ctx context.Context, pod *corev1.Pod) (reconcile.Result, error) {
	var err error
	started, _ := StartedWith(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		err = s.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	case len(pod.Spec.SchedulingGates) > 0:
	case pod.Spec.NodeName == "":
		err = s.bind(ctx, pod)
	case pod.Status.Phase == corev1.PodPending:
		err = s.start(ctx, pod)
	case pod.Status.Phase != corev1.PodRunning:
	case pod.Status.ContainerStatuses[0].State.Running == nil:
		err = s.backOff(ctx, pod)
	case started.Crash == Crashes, started.Crash == CrashesLate && IsReady(pod):
		err = s.crash(ctx, pod, started.Crash)
	case !IsReady(pod) && !started.Broken:
		err = s.probe(ctx, pod)
	}
	if errors.Is(err, errWaiting) || apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: pollInterval}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

// IsReady reports whether the pod's Ready condition is true.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (s *Simulator) bind(ctx context.Context, pod *corev1.Pod) error {
	var nodes corev1.NodeList
	if err := s.client.List(ctx, &nodes); err != nil {
		return err
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	fitting := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool {
		fits, _ := affinity.Match(&node)
		return !fits
	})
	if len(fitting) == 0 {
		return errWaiting
	}
	if room := pod.Annotations[RoomAnnotation]; room != "" {
		s.scheduling.Lock()
		defer s.scheduling.Unlock()
		if err := s.awaitRoom(ctx, pod, room); err != nil {
			return err
		}
	}
	node := fitting[int(s.bound.Add(1))%len(fitting)]
	return s.client.SubResource("binding").Create(ctx, pod, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node.Name},
	})
}

func (s *Simulator) awaitRoom(ctx context.Context, pod *corev1.Pod, room string) error {
	var pods corev1.PodList
	if err := s.live.List(ctx, &pods, client.InNamespace(pod.Namespace)); err != nil {
		return err
	}
	placed := slices.DeleteFunc(pods.Items, func(other corev1.Pod) bool {
		return other.Annotations[RoomAnnotation] != room || other.Spec.NodeName == ""
	})
	_, count, _ := strings.Cut(room, "=")
	switch limit, err := strconv.Atoi(count); {
	case err != nil || len(placed) < limit:
		return err
	case len(pod.Status.Conditions) > 0:
		return errWaiting
	}
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "no node has room"},
	}
	return cmp.Or(s.client.Status().Update(ctx, pod), errWaiting)
}

func (s *Simulator) start(ctx context.Context, pod *corev1.Pod) error {
	started, err := resolve(ctx, s.live, pod)
	if missing, ok := errors.AsType[missingError](err); ok {
		return s.keepPending(ctx, pod, missing.Error())
	}
	if err != nil {
		return err
	}
	if err := started.record(pod); err != nil {
		return err
	}
	n := s.started.Add(1)
	pod.Status.PodIP = fmt.Sprintf("10.244.%d.%d", n/250%250, n%250+1)
	pod.Status.Phase, pod.Status.Message, pod.Status.StartTime = corev1.PodRunning, "", new(metav1.Now())
	setRunning(pod, false)
	return s.client.Status().Update(ctx, pod)
}

func (s *Simulator) keepPending(ctx context.Context, pod *corev1.Pod, message string) error {
	if pod.Status.Message == message {
		return errWaiting
	}
	pod.Status.Message = message
	pod.Status.ContainerStatuses = containerStatuses(pod, false, corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: message},
	})
	return s.client.Status().Update(ctx, pod)
}

func (s *Simulator) probe(ctx context.Context, pod *corev1.Pod) error {
	if _, held := s.held.Load(pod.Namespace); held {
		return errWaiting
	}
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "Job" {
		pod.Status.Phase = corev1.PodSucceeded
		pod.Status.ContainerStatuses = containerStatuses(pod, false, corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()},
		})
	} else {
		setRunning(pod, true)
	}
	return s.client.Status().Update(ctx, pod)
}

func setRunning(pod *corev1.Pod, ready bool) {
	since, readiness := metav1.Now(), corev1.ConditionFalse
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Running != nil {
		since = statuses[0].State.Running.StartedAt
	}
	if ready {
		readiness = corev1.ConditionTrue
	}
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: since},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: since},
		{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: metav1.Now()},
		{Type: corev1.PodReady, Status: readiness, LastTransitionTime: metav1.Now()},
	}
	pod.Status.ContainerStatuses = containerStatuses(pod, ready, corev1.ContainerState{
		Running: &corev1.ContainerStateRunning{StartedAt: since},
	})
}

func containerStatuses(pod *corev1.Pod, ready bool, state corev1.ContainerState) []corev1.ContainerStatus {
	statuses := make([]corev1.ContainerStatus, len(pod.Spec.Containers))
	for i, container := range pod.Spec.Containers {
		statuses[i] = corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: ready, State: state}
		if i < len(pod.Status.ContainerStatuses) {
			earlier := pod.Status.ContainerStatuses[i]
			statuses[i].RestartCount, statuses[i].LastTerminationState = earlier.RestartCount, earlier.LastTerminationState
		}
	}
	return statuses
}
