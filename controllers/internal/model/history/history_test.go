package history_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/controllers/internal/model/history"
)

// logOf reads entries, newest first. Each is an ID of one letter, with + if it was healthy and - if it failed.
func logOf(text string) (log history.Log) {
	for word := range strings.FieldsSeq(text) {
		log = append(log, &history.Entry{ID: word[:1], Verdict: map[string]history.Verdict{"+": history.Healthy, "-": history.Failed}[word[1:]]})
	}
	return log
}

func ids(entries ...*history.Entry) (all string) {
	for _, entry := range entries {
		if entry != nil {
			all += entry.ID
		}
	}
	return all
}

func TestTheLastGoodValueIsFoundAndNeverDropped(t *testing.T) {
	for _, c := range []struct {
		log          string
		limit        int
		good, excess string
	}{
		{"c- b+ a+", 2, "b", "a"},
		{"e- d c- b a+", 3, "a", "cb"},
		{"b- a+", 1, "a", ""},
		{"c- b- b+ a+", 2, "a", "bb"},
		{"a- b a+", 2, "", "a"},
	} {
		g, log := NewWithT(t), logOf(c.log)
		g.Expect(ids(log.LastGood(log[0].ID))).To(Equal(c.good), c.log)
		g.Expect(ids(log.Excess(c.limit)...)).To(Equal(c.excess), c.log)
	}
}

func TestAValueHasComeBackOnlyAfterItsRollback(t *testing.T) {
	g, log := NewWithT(t), logOf("b- a+")
	g.Expect(log.CameBack("b", 7)).To(BeFalse())
	log[0].Rollback = &history.Rollback{ToID: "a", From: 7}
	g.Expect(log.CameBack("b", 7)).To(BeFalse(), "the write is still to be made")
	g.Expect(log.CameBack("b", 9)).To(BeTrue())

	log = append(logOf("b+"), log...)
	log[0].Overwritten = []string{"b"}
	g.Expect(log.CameBack("b", 9)).To(BeFalse(), "pods have since been healthy on it")
}
