package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// maxJobName is that of a label value, which a Job's name becomes.
const maxJobName = 63

var errSuspended = errors.New("it has just been suspended")

// RunAgain runs a Job or CronJob once more. Calls with the same id make one run.
func (w *Writer) RunAgain(ctx context.Context, target *workload.Workload, id string) error {
	nextRun := w.runOfJob
	if target.Resource == workload.CronJobs {
		nextRun = w.runOfCronJob
	}
	job, err := nextRun(ctx, client.ObjectKey{Namespace: target.Namespace, Name: target.Name})
	if err != nil {
		return err
	}
	job.Namespace = target.Namespace
	job.Name = strings.TrimRight(target.Name[:min(len(target.Name), maxJobName-len(id)-1)], ".-") + "-" + id
	job.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name, UID: target.UID, Controller: new(true)},
	}
	if err := w.Client.Create(ctx, job); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating Job %s: %w", job.Name, err)
	}
	return nil
}

func (w *Writer) runOfCronJob(ctx context.Context, key client.ObjectKey) (*batchv1.Job, error) {
	var cronJob batchv1.CronJob
	if err := w.Client.Get(ctx, key, &cronJob); err != nil {
		return nil, fmt.Errorf("reading it: %w", err)
	}
	if cronJob.Spec.Suspend != nil && *cronJob.Spec.Suspend {
		return nil, errSuspended
	}
	job := &batchv1.Job{ObjectMeta: cronJob.Spec.JobTemplate.ObjectMeta, Spec: cronJob.Spec.JobTemplate.Spec}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, "cronjob.kubernetes.io/instantiate", "manual")
	return job, nil
}

// runOfJob is a copy. Deleting the Job to make it again would lose it in a crash.
func (w *Writer) runOfJob(ctx context.Context, key client.ObjectKey) (*batchv1.Job, error) {
	var original batchv1.Job
	if err := w.Client.Get(ctx, key, &original); err != nil {
		return nil, fmt.Errorf("reading it: %w", err)
	}
	job := &batchv1.Job{Spec: original.Spec}
	job.Spec.Selector, job.Spec.ManualSelector = nil, nil
	maps.DeleteFunc(job.Spec.Template.Labels, func(key, _ string) bool {
		name := strings.TrimPrefix(key, "batch.kubernetes.io/")
		return name == "controller-uid" || name == "job-name"
	})
	return job, nil
}
