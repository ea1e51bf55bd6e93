package rollout

import (
	"cmp"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
)

// Released has the flags that releases up to 0.2.0 stored in place of a phase, a method and a cause.
type Released struct {
	Paced  bool `json:"paced"`
	Late   bool `json:"late"`
	Evict  bool `json:"evict"`
	Manual bool `json:"manual"`
}

// Migrate fills in a rollout that was read from the same JSON. templateHash is the workload's present one, or anything else
// if the record shows that its owner has changed the template.
func (old Released) Migrate(r *Rollout, w *workload.Workload, templateHash string) {
	switch {
	case r.Reload != nil:
		r.Method = InPlace
	case old.Manual:
		r.Method = OnDelete
	case old.Evict:
		r.Method = Evict
	default:
		r.Method = Template
	}
	switch {
	case r.Completed != 0:
		r.Phase = Complete
	case r.Text != "":
		r.Phase, r.Cause, r.BakingSince = Failed, NoProgress, 0 // Its pods will show whether there is evidence.
	case r.BakingSince != 0:
		r.Phase = Baking
	default:
		r.Phase = Delivering
	}
	if old.Late {
		r.Completed = r.Started
	}
	if old.Paced {
		r.Available = cmp.Or(r.Available, w.Desired, 1) // 0.1.0 did not count: all were available.
	}
	r.TemplateHash = templateHash
}
