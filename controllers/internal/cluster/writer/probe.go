package writer

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The webhook fails open, so nothing tells of a call that was not made. Only a write shows whether the API server reaches it.
const (
	// ProbeName is that of a PodTemplate, which is only ever created in a dry run.
	ProbeName = "upkeep-webhook-probe"
	// ProbeAnswer is the webhook's warning for it. A warning arrives even if some later check refuses the write.
	ProbeAnswer = "Upkeep's webhook is reached"
)

type probeKey struct{}

// ProbeWebhook fails unless the API server calls the webhook for a write in a namespace, and gets an answer.
func (w *Writer) ProbeWebhook(ctx context.Context, namespace string) error {
	probe := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ProbeName}}
	probe.Template.Spec.Containers = []corev1.Container{{Name: "probe", Image: "probe"}}
	answered := false
	err := w.Client.Create(context.WithValue(ctx, probeKey{}, &answered), probe, client.DryRunAll)
	if answered {
		return nil
	}
	return cmp.Or(err, errors.New("the API server does not call the webhook for this namespace, or gets no answer"))
}
