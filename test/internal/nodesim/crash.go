package nodesim

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A kubelet restarts a container at once, then after 10 seconds, doubling up to five minutes. These nodes are faster.
const (
	lateCrashAfter               = 2 * time.Second
	firstBackOff, longestBackOff = 500 * time.Millisecond, 4 * time.Second
)

func (s *Simulator) crash(ctx context.Context, pod *corev1.Pod, how string) error {
	if how == CrashesLate && time.Since(pod.Status.ContainerStatuses[0].State.Running.StartedAt.Time) < lateCrashAfter {
		return errWaiting
	}
	return s.Kill(ctx, pod)
}

// Kill makes the containers of a running pod exit. They restart after their back-off.
func (s *Simulator) Kill(ctx context.Context, pod *corev1.Pod) error {
	setRunning(pod, false)
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "Error", ExitCode: ExitCode, StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.Now(),
		}
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
	return s.client.Status().Update(ctx, pod)
}

// backOff restarts the containers of a pod that has crashed, once that is due.
func (s *Simulator) backOff(ctx context.Context, pod *corev1.Pod) error {
	first := pod.Status.ContainerStatuses[0]
	wait := min(firstBackOff<<min(first.RestartCount, 8)/2, longestBackOff)
	if first.RestartCount > 0 && time.Since(first.LastTerminationState.Terminated.FinishedAt.Time) < wait {
		return errWaiting
	}
	started, err := resolve(ctx, s.live, pod)
	if err != nil {
		return errWaiting // Its config is missing for now.
	}
	if err := started.record(pod); err != nil {
		return err
	}
	setRunning(pod, false)
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].RestartCount++
	}
	return s.client.Status().Update(ctx, pod)
}
