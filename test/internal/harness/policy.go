package harness

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Refresh replaces object, of which only the type, namespace and name matter, with the live one.
func Refresh(object client.Object) error {
	// Decoding into the old value would keep the fields and map entries that have since gone.
	live, _ := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
	live.GetObjectKind().SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	if err := Client.Get(context.Background(), client.ObjectKeyFromObject(object), live); err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(live).Elem())
	return nil
}

// Update refreshes object, calls edit, and writes the result; again if someone else wrote in between.
func Update(object client.Object, edit func()) {
	GinkgoHelper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	Expect(retry.RetryOnConflict(backoff, func() error {
		if err := Refresh(object); err != nil {
			return err
		}
		edit()
		return Client.Update(context.Background(), object)
	})).To(Succeed())
}

// AwaitCondition waits until a policy of any kind has the condition at its current generation, with the reason unless
// that is "". It leaves the live object in policy, and returns the condition.
func AwaitCondition(policy client.Object, conditionType string, status metav1.ConditionStatus, reason string) metav1.Condition {
	GinkgoHelper()
	var found *metav1.Condition
	Eventually(func(g Gomega) {
		g.Expect(Refresh(policy)).To(Succeed())
		found = meta.FindStatusCondition(statusOf(policy).Conditions, conditionType)
		g.Expect(found).NotTo(BeNil(), "%s has no %s condition", policy.GetName(), conditionType)
		g.Expect(found.ObservedGeneration).To(Equal(policy.GetGeneration()), "observedGeneration")
		g.Expect(fmt.Sprint(found.Status, " ", found.Reason)).
			To(Equal(fmt.Sprint(status, " ", cmp.Or(reason, found.Reason))), "%s: %s", conditionType, found.Message)
	}).Should(Succeed())
	return *found
}

// Reevaluate sets upkeep.dev/requested-at and waits for the answer, so that status takes account of everything written
// before the call. That makes the manager plan everything afresh, and so hides a wake-up that it has lost: use it only
// to show that nothing more happens. It leaves the live object in policy.
func Reevaluate(policy client.Object) {
	GinkgoHelper()
	token := rand.String(12)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"upkeep.dev/requested-at":%q}}}`, token)
	Expect(Client.Patch(context.Background(), policy, client.RawPatch(types.MergePatchType, patch))).To(Succeed())
	Eventually(func() (string, error) {
		err := Refresh(policy)
		return statusOf(policy).LastHandledRequest, err
	}).Should(Equal(token), "status.lastHandledRequest of %s", policy.GetName())
}

// AwaitReady waits, without prompting the manager, for Ready=True at the policy's current generation. After a change
// to anything but the policy, that may still be the Ready from before: use AwaitOutcome.
func AwaitReady(policy client.Object) metav1.Condition {
	GinkgoHelper()
	return AwaitCondition(policy, "Ready", metav1.ConditionTrue, "")
}

// AwaitOutcome waits, without prompting the manager, until what is observed is as wanted and the policy is Ready.
// Only then does it call Reevaluate, to show that the manager has nothing to add.
func AwaitOutcome[T any](policy client.Object, observe func() T, want OmegaMatcher) {
	GinkgoHelper()
	Eventually(func() T {
		AwaitReady(policy)
		return observe()
	}).Should(want)
	Reevaluate(policy)
	AwaitReady(policy)
	Expect(observe()).To(want)
}

// Events lists the Events that regard a policy or any other object. They arrive late, so use Eventually.
func Events(object client.Object) []eventsv1.Event {
	GinkgoHelper()
	kind, err := Client.GroupVersionKindFor(object)
	Expect(err).NotTo(HaveOccurred())
	var events eventsv1.EventList
	Expect(Client.List(context.Background(), &events, client.InNamespace(object.GetNamespace()))).To(Succeed())
	return slices.DeleteFunc(events.Items, func(event eventsv1.Event) bool {
		return event.Regarding.Kind != kind.Kind || event.Regarding.Name != object.GetName()
	})
}

// commonStatus is the part of the status that all policies have.
type commonStatus struct {
	Conditions         []metav1.Condition `json:"conditions"`
	LastHandledRequest string             `json:"lastHandledRequest"`
}

func statusOf(policy client.Object) commonStatus {
	var common struct {
		Status commonStatus `json:"status"`
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(policy)
	Expect(err).NotTo(HaveOccurred())
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &common)).To(Succeed())
	return common.Status
}
