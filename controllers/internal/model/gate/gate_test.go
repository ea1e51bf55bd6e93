package gate_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"upkeep.dev/upkeep/controllers/internal/model/gate"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func freeze(until string) *gate.Freeze {
	return gate.FreezeOf(&metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{"upkeep.dev/freeze-until": until}})
}

func TestAFreezeHoldsUntilItsEndOrWhileItCannotBeRead(t *testing.T) {
	for until, holds := range map[string]bool{
		"2030-01-02T12:00:01Z": true, "2030-01-02T12:00:00Z": false, "2030-01-02T12:30:00+01:00": false,
		"2030-01-01": true, "2030-01-01T00:00:00": true, "": true,
	} {
		NewWithT(t).Expect(gate.InForce([]*gate.Freeze{nil, freeze(until)}, noon) != nil).To(Equal(holds), "%q", until)
	}
	NewWithT(t).Expect(freeze(" 2030-01-02T12:00:00Z\n").Until).To(Equal(noon))
}

func TestTheFreezeThatEndsLastIsInForce(t *testing.T) {
	long := freeze("2030-01-04T00:00:00Z")
	NewWithT(t).Expect(gate.InForce([]*gate.Freeze{long, freeze("2030-01-03T00:00:00Z")}, noon)).To(BeIdenticalTo(long))
}

func TestAnInstantInWholeSecondsCoversAllOfItsSecond(t *testing.T) {
	g, happened := NewWithT(t), noon.Add(500*time.Millisecond)
	g.Expect(gate.Instant{Time: noon}.Covers(happened)).To(BeTrue())
	g.Expect(gate.Instant{Time: noon.Add(time.Millisecond)}.Covers(happened)).To(BeFalse())
	g.Expect(gate.Instant{}.Covers(time.Time{})).To(BeFalse())
}
