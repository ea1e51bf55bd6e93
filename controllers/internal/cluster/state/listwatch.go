package state

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// listWatch is the list and the watch of one of client-go's informers. It ends that informer at the first failure.
type listWatch struct {
	cluster *Cluster
	query   Query
	admit   func(client.Object) *Object
	// listed reports whether the informer has had its one list.
	listed func() bool
	fail   context.CancelCauseFunc

	// watching is closed once a watch is open, and deadline is when the API server is due to end the latest.
	watching chan struct{}
	deadline time.Time
}

// list is for an API server that cannot stream a list, as before Kubernetes 1.34. It ignores the informer's options,
// which would fetch every whole object in one reply, and projects a page at a time.
func (l *listWatch) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list, err := &metav1.List{}, errRelist
	if !l.listed() {
		list.ResourceVersion, err = l.cluster.pages(ctx, l.query, func(object client.Object) bool {
			list.Items = append(list.Items, runtime.RawExtension{Object: l.admit(object)})
			return true
		})
	}
	if err != nil {
		l.fail(err)
	}
	return list, err
}

func (l *listWatch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	streamsList, now := options.SendInitialEvents != nil, l.cluster.clock.Now()
	var events watch.Interface
	var err error
	switch {
	case streamsList && l.listed():
		err = errRelist
	case !streamsList && now.Before(l.deadline):
		err = l.checkNotRestored(ctx, options.ResourceVersion)
	}
	if err == nil {
		events, err = l.cluster.watchFrom(ctx, l.query, options)
	}
	if err != nil {
		if !streamsList || !refusal(err) { // Otherwise the informer goes on to list.
			l.fail(err)
		}
		return nil, err
	}
	if l.deadline.IsZero() {
		close(l.watching)
	}
	l.deadline = now.Add(time.Duration(*options.TimeoutSeconds) * time.Second)
	return events, nil
}

// checkNotRestored comes before a watch that was cut short is resumed. If etcd has been restored meanwhile, the API
// server would accept the watch, and send nothing until the cluster had reached its resource version again.
func (l *listWatch) checkNotRestored(ctx context.Context, resumeAt string) error {
	query := l.query
	query.MetadataOnly, query.PageSize = true, 1
	present, err := l.cluster.pages(ctx, query, func(client.Object) bool { return false })
	if err == nil && versionOf(present) < versionOf(resumeAt) {
		return errRelist
	}
	return err
}
