package gate

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	"upkeep.dev/upkeep/api/v1alpha1"
)

// Windows are the times in which a restart may begin. With none, any time will do.
type Windows []window

type window struct {
	opens  cron.Schedule
	zone   *time.Location
	length time.Duration
}

// CompileWindows names the field that is wrong.
func CompileWindows(specs []v1alpha1.Window) (Windows, error) {
	var windows Windows
	for i, spec := range specs {
		zone, err := time.LoadLocation(spec.TimeZone)
		if err != nil || zone == time.Local { //nolint:gosmopolitan // "Local" would depend on where the manager runs.
			return nil, fmt.Errorf("spec.windows[%d].timeZone: %q is not an IANA zone such as Asia/Tokyo", i, spec.TimeZone)
		}
		opens, err := cron.ParseStandard("TZ=" + zone.String() + " " + strings.TrimSpace(spec.Schedule))
		if err != nil {
			return nil, fmt.Errorf("spec.windows[%d].schedule: %w", i, err)
		}
		// The parser looks five years ahead, which from here takes in a leap day.
		if opens.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
			return nil, fmt.Errorf("spec.windows[%d].schedule: %q never occurs", i, spec.Schedule)
		}
		windows = append(windows, window{opens: opens, zone: zone, length: spec.Duration.Or(0)})
	}
	return windows, nil
}

// At reports whether a window is open, and when to ask again: as it closes, or
// as the next one opens. That is the zero time if there are no windows.
func (windows Windows) At(now time.Time) (open bool, until time.Time) {
	for _, w := range windows {
		opening := w.opens.Next(now.Add(-w.length)).In(w.zone)
		if !opening.After(now) {
			return true, opening.Add(w.length)
		}
		if until.IsZero() || opening.Before(until) {
			until = opening
		}
	}
	return len(windows) == 0, until
}
