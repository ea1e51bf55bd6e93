package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// maxJobName is that of a label value, which a Job's name becomes.
const maxJobName = 63

// RunAgain runs a Job or CronJob once more. Calls with the same id make one run.
func (w *Writer) RunAgain(ctx context.Context, target *workload.Workload, id string) error {
	var job *batchv1.Job
	query := state.Query{Resource: target.Resource, Namespace: target.Namespace, Name: target.Name}
	err := w.State.Each(ctx, query, func(o client.Object) bool {
		job = nextRun(o)
		return true
	})
	if job == nil {
		return cmp.Or(err, errors.New("it has just been suspended or deleted"))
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

// nextRun returns nil for a suspended CronJob. A Job is copied, since deleting it to make it again would lose it in a crash.
func nextRun(object client.Object) (job *batchv1.Job) {
	switch o := object.(type) {
	case *batchv1.CronJob:
		if !ptr.Deref(o.Spec.Suspend, false) {
			job = &batchv1.Job{ObjectMeta: o.Spec.JobTemplate.ObjectMeta, Spec: o.Spec.JobTemplate.Spec}
			metav1.SetMetaDataAnnotation(&job.ObjectMeta, "cronjob.kubernetes.io/instantiate", "manual")
		}
	case *batchv1.Job:
		job = &batchv1.Job{Spec: o.Spec}
		job.Spec.Selector, job.Spec.ManualSelector = nil, nil
		for _, label := range []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"} {
			delete(job.Spec.Template.Labels, label)
		}
	}
	return job
}
