package podhooks

import (
	"context"
	"fmt"
	"math"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/controllers/internal/model/hook"
)

// RecheckRights is how often a right that the manager lacks is asked about. Its coming sends no event.
const RecheckRights = 10 * time.Second

type question struct {
	hook.Right
	namespace string
}

type review struct {
	allowed bool
	at      time.Time
}

// Missing returns the rights that the manager needs for a hook, which may be nil, and lacks in a namespace, or with "" in
// all. One that it has is not asked about again until a call is refused.
func (c *Client) Missing(ctx context.Context, namespace string, call *hook.Hook) (missing []hook.Right, err error) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	return c.missing(ctx, namespace, call, math.MaxInt64)
}

// missing trusts a yes that is younger than maxAge.
func (c *Client) missing(ctx context.Context, namespace string, call *hook.Hook, maxAge time.Duration) (missing []hook.Right, err error) {
	for _, right := range call.Rights() {
		stored, _ := c.reviews.Load(question{right, namespace})
		last, known := stored.(review)
		if age := time.Since(last.at); !known || age >= maxAge || !last.allowed && age >= RecheckRights {
			answer, err := c.clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: right.Verb, Resource: "pods", Subresource: right.Subresource,
				}},
			}, metav1.CreateOptions{})
			if err != nil {
				return nil, fmt.Errorf("asking whether the manager may %s: %w", right, err)
			}
			last = review{allowed: answer.Status.Allowed, at: time.Now()}
			c.reviews.Store(question{right, namespace}, last)
		}
		if !last.allowed {
			missing = append(missing, right)
		}
	}
	return missing, nil
}
