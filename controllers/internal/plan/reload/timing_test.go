package reload_test

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/api/v1alpha1"
)

func duration(d time.Duration) v1alpha1.Duration {
	return v1alpha1.Duration{Duration: metav1.Duration{Duration: d}}
}

func TestDebounceWaitsForQuietButAtMostTenTimesAsLong(t *testing.T) {
	for name, test := range map[string]struct{ edits, wantSeconds int }{
		"one edit": {1, 2}, "three edits": {3, 4}, "edits that never end": {60, 20},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(NewWithT(t), v1alpha1.ReloadPolicySpec{})
			w.set("a", "first")
			web := w.add("a")
			w.write(web, w.plan(web).Write)
			seconds := 0
			for ; seconds < 60; seconds++ {
				w.set("b", strconv.Itoa(seconds)) // Not consumed, so it delays nothing.
				if seconds < test.edits {
					w.set("a", strconv.Itoa(seconds))
				}
				if w.plan(web).Start != nil {
					break
				}
				w.now = w.now.Add(time.Second)
			}
			w.Expect(seconds).To(Equal(test.wantSeconds))
		})
	}
}

func TestWindows(t *testing.T) {
	w := newWorld(NewWithT(t), v1alpha1.ReloadPolicySpec{Windows: []v1alpha1.Window{
		{Schedule: "0 2 * * *", Duration: duration(2 * time.Hour), TimeZone: "Asia/Tokyo"},
		{Schedule: "30 23 * * SAT", Duration: duration(time.Hour)},
	}})
	for now, want := range map[string]struct {
		open  bool
		until string
	}{
		"2030-01-01T16:59:59Z": {false, "2030-01-01T17:00:00Z"},
		"2030-01-01T17:00:00Z": {true, "2030-01-01T19:00:00Z"},
		"2030-01-01T18:59:59Z": {true, "2030-01-01T19:00:00Z"},
		"2030-01-01T19:00:00Z": {false, "2030-01-02T17:00:00Z"},
		"2030-01-05T20:00:00Z": {false, "2030-01-05T23:30:00Z"},
		"2030-01-06T00:15:00Z": {true, "2030-01-06T00:30:00Z"},
	} {
		at, err := time.Parse(time.RFC3339, now)
		w.Expect(err).NotTo(HaveOccurred())
		open, until := w.planner.Windows.At(at)
		w.Expect(open).To(Equal(want.open), now)
		w.Expect(until.UTC().Format(time.RFC3339)).To(Equal(want.until), now)
	}
}

func TestAChangeThatIsUndoneRestartsOnlyIfAPodStartedMeanwhile(t *testing.T) {
	for _, podStarts := range []bool{false, true} {
		w := newWorld(NewWithT(t), v1alpha1.ReloadPolicySpec{Debounce: new(duration(time.Hour))})
		w.set("a", "one")
		web := w.add("a")
		w.write(web, w.plan(web).Write)
		w.set("a", "two")
		w.Expect(w.plan(web).Reason).To(Equal(v1alpha1.ReasonDebouncing))

		w.now = w.now.Add(time.Minute)
		want := v1alpha1.ReasonUpToDate
		if podStarts {
			web.pods, want = nil, v1alpha1.ReasonDebouncing
			w.roll(web)
		}
		w.now = w.now.Add(time.Minute)
		w.set("a", "one")
		w.Expect(w.plan(web).Reason).To(Equal(want))
		w.now = w.now.Add(time.Hour)
		w.Expect(w.plan(web).Start != nil).To(Equal(podStarts))
	}
}
