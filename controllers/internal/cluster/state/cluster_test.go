package state_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"upkeep.dev/upkeep/controllers/internal/cluster/state"
	"upkeep.dev/upkeep/controllers/internal/model/kinds"
)

// server is an API server that streams only the lists in streams. It has ConfigMaps in the namespace "a", and nothing else.
type server struct {
	client.WithWatch
	*WithT
	view *state.Cluster

	mu         sync.Mutex
	version    int
	configMaps []corev1.ConfigMap
	events     *watch.RaceFreeFakeWatcher
	forbidden  []string
	// streams each send the events of one streamed list of ConfigMaps.
	streams []func(*watch.RaceFreeFakeWatcher)
	// watching counts the open watches by kind, and changes are those of ConfigMaps that the view has published.
	watching map[string]int
	changes  []string
}

// One of these sleeps until a moment after the last real error, which the tests' clock never reaches.
func init() { utilruntime.ErrorHandlers = nil }

func withServer(t *testing.T, namespaces []string, test func(*server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &server{WithT: NewWithT(t), version: 10, watching: map[string]int{}}
		s.configMaps = []corev1.ConfigMap{configMap("web", 10)}
		s.view = state.New(s, nil, clock.RealClock{}, state.Options{Namespaces: namespaces})
		s.view.Subscribe(func(change state.Change) {
			if change.Resource == kinds.ConfigMaps && change.Old != change.New {
				s.do(func() { s.changes = append(s.changes, describe(change.Old)+" to "+describe(change.New)) })
			}
		})
		go func() { _ = s.view.Start(t.Context()) }()
		s.Expect(s.changesIn(time.Minute)).To(ConsistOf("nothing to web@10"))
		test(s)
	})
}

func configMap(name string, version int) corev1.ConfigMap {
	return corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name), ResourceVersion: fmt.Sprint(version)},
	}
}

func describe(o *state.Object) string {
	if o == nil {
		return "nothing"
	}
	return o.Ref.Name + "@" + o.ResourceVersion
}

func (s *server) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) changesIn(d time.Duration) (changes []string) {
	time.Sleep(d)
	synctest.Wait()
	s.do(func() { changes, s.changes = s.changes, nil })
	return changes
}

func (s *server) web() string { return describe(s.view.Get(kinds.ConfigMaps, "a", "web")) }

func namespaceOf(options []client.ListOption) string {
	return (&client.ListOptions{}).ApplyOptions(options).Namespace
}

func (s *server) refusal(options []client.ListOption) error {
	if slices.Contains(s.forbidden, namespaceOf(options)) {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
	}
	return nil
}

func (s *server) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	list.SetResourceVersion(fmt.Sprint(s.version))
	if typed, ok := list.(*corev1.ConfigMapList); ok && namespaceOf(options) != "b" {
		typed.Items = slices.Clone(s.configMaps)
	}
	return s.refusal(options)
}

func (s *server) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	events, kind := watch.NewRaceFreeFake(), list.GetObjectKind().GroupVersionKind().Kind
	if (&client.ListOptions{}).ApplyOptions(options).Raw.SendInitialEvents != nil {
		if kind != "ConfigMapList" || len(s.streams) == 0 {
			return nil, apierrors.NewBadRequest("sendInitialEvents is forbidden")
		}
		s.streams[0](events)
		s.streams = s.streams[1:]
	}
	if err := s.refusal(options); err != nil {
		return nil, err
	}
	if kind == "ConfigMapList" && namespaceOf(options) != "b" {
		s.events = events
	}
	s.watching[kind]++
	context.AfterFunc(ctx, func() { s.do(func() { s.watching[kind]-- }) })
	return events, nil
}

func TestAReplyIsSeenAheadOfItsWatch(t *testing.T) {
	withServer(t, nil, func(s *server) {
		s.view.Update(kinds.ConfigMaps, new(configMap("web", 12)))
		s.Expect(s.web()).To(Equal("web@12"))

		s.events.Modify(new(configMap("web", 11)))
		s.events.Modify(new(configMap("web", 12)))
		s.Expect(s.changesIn(0)).To(ConsistOf("web@10 to web@12"), "the view never goes back")
		s.events.Modify(new(configMap("web", 13)))
		s.Expect(s.changesIn(0)).To(ConsistOf("web@12 to web@13"))
	})
}

func TestAReplyWhoseEventIsLostIsPublishedAfterTheRelist(t *testing.T) {
	withServer(t, nil, func(s *server) {
		s.view.Update(kinds.ConfigMaps, new(configMap("web", 12)))
		s.do(func() { s.version, s.configMaps = 12, []corev1.ConfigMap{configMap("web", 12)}; expire(s.events) })
		s.Expect(s.changesIn(time.Minute)).To(ConsistOf("web@10 to web@12"))
	})
}

func TestAReplyDoesNotBringBackWhatIsDeleted(t *testing.T) {
	withServer(t, nil, func(s *server) {
		s.events.Delete(new(configMap("web", 12)))
		s.Expect(s.changesIn(0)).To(ConsistOf(HaveSuffix("to nothing")))
		s.view.Update(kinds.ConfigMaps, new(configMap("web", 11)))
		s.Expect(s.web()).To(Equal("nothing"))
	})
}

func TestOnlyDifferencesArePublishedAfterARelist(t *testing.T) {
	for name, test := range map[string]struct {
		version int
		have    []corev1.ConfigMap
		end     func(*watch.RaceFreeFakeWatcher)
		want    []string
	}{
		"an expired watch": {20, []corev1.ConfigMap{configMap("web", 10), configMap("db", 15)}, expire, []string{"nothing to db@15"}},
		"a lost deletion":  {20, nil, expire, []string{"web@10 to nothing"}},
		"a restored etcd":  {5, []corev1.ConfigMap{configMap("web", 4)}, (*watch.RaceFreeFakeWatcher).Stop, []string{"web@10 to web@4"}},
		"a watch resumed":  {20, nil, (*watch.RaceFreeFakeWatcher).Stop, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, nil, func(s *server) {
				s.do(func() { s.version, s.configMaps = test.version, test.have; test.end(s.events) })
				s.Expect(s.changesIn(time.Minute)).To(Equal(test.want))
				s.Expect(s.view.Readable("a")).To(BeTrue())
			})
		})
	}
}

func TestWhatIsDeletedWhileAListIsStreamedIsGone(t *testing.T) {
	type stream = func(*watch.RaceFreeFakeWatcher)
	endOfList := func(events *watch.RaceFreeFakeWatcher) {
		bookmark := configMap("", 20)
		bookmark.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		events.Action(watch.Bookmark, &bookmark)
	}
	for name, streams := range map[string][]stream{
		"before the list ends": {func(events *watch.RaceFreeFakeWatcher) {
			events.Add(new(configMap("web", 10)))
			events.Delete(new(configMap("web", 12)))
			endOfList(events)
		}},
		"between a list that is cut short and the next": {func(events *watch.RaceFreeFakeWatcher) {
			events.Add(new(configMap("web", 10)))
			events.Stop()
		}, endOfList},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, nil, func(s *server) {
				s.do(func() { s.version, s.streams = 20, streams; expire(s.events) })
				changes := s.changesIn(time.Minute)
				s.Expect(s.web()).To(Equal("nothing"))
				s.Expect(changes).To(ConsistOf("web@10 to nothing"))
			})
		})
	}
}

func expire(events *watch.RaceFreeFakeWatcher) {
	events.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
}

func TestARefusalIsReportedForItsNamespaceUntilItEnds(t *testing.T) {
	withServer(t, []string{"b", "a"}, func(s *server) {
		s.do(func() { s.forbidden = []string{"a"}; expire(s.events) })
		s.Expect(s.changesIn(10 * time.Second)).To(BeEmpty())
		_, err := s.view.Readable("a")
		s.Expect(err).To(Satisfy(apierrors.IsForbidden))
		s.Expect(s.view.Readable("b")).To(BeTrue())
		s.Expect(s.view.Synced()).To(Succeed())

		s.do(func() { s.forbidden = nil })
		s.Expect(s.changesIn(10 * time.Second)).To(BeEmpty())
		s.Expect(s.view.Readable("a")).To(BeTrue())
	})
}

func TestAKindIsWatchedWhileItIsRead(t *testing.T) {
	withServer(t, nil, func(s *server) {
		open := func(kind string) (count int) {
			s.do(func() { count = s.watching[kind] })
			return count
		}
		services := state.Query{Resource: corev1.Resource("services"), Namespace: "a"}
		s.Expect(open("ServiceList")).To(BeZero())
		_, _ = s.view.Watched(context.Background(), services)
		for range 10 {
			s.changesIn(5 * time.Minute)
			s.Expect(s.view.Watched(context.Background(), services)).To(BeEmpty())
			s.Expect(open("ServiceList")).To(Equal(1))
		}
		s.changesIn(30 * time.Minute)
		s.Expect([]int{open("ServiceList"), open("ConfigMapList")}).To(Equal([]int{0, 1}))
	})
}
