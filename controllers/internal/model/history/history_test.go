package history_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/controllers/internal/model/config"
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
		{"c- b a+", 1, "a", ""},
		{"c+ b a+", 1, "a", "b"},
		{"b- a+", 1, "a", ""},
		{"c- b- b+ a+", 2, "a", "b"},
		{"a- b a+", 2, "", "a"},
	} {
		g, log := NewWithT(t), logOf(c.log)
		g.Expect(ids(log.LastGood(log[0].ID))).To(Equal(c.good), c.log)
		g.Expect(ids(log.Excess(c.limit)...)).To(Equal(c.excess), c.log)
	}
}

func valueOf(log history.Log, id string, version uint64) *history.Value {
	return &history.Value{Source: &config.Source{Version: version}, Log: log, ID: id, Holds: func(values []string) bool { return values[0] == "key="+id }}
}

func TestAValueHasComeBackOnlyAfterItsRollback(t *testing.T) {
	g, log := NewWithT(t), logOf("b- a+")
	cameBack := func(id string, version uint64) bool {
		_, back := valueOf(log, id, version).CameBack()
		return back
	}
	g.Expect(cameBack("b", 7)).To(BeFalse())
	log[0].Rollback = &history.Rollback{ToID: "a", From: 7, Values: []string{"key=c"}}
	g.Expect(cameBack("b", 7)).To(BeFalse(), "the write is still to be made")
	g.Expect(cameBack("b", 9)).To(BeTrue())
	g.Expect(cameBack("c", 9)).To(BeTrue(), "other keys differ, but the one that failed is back")
	g.Expect(cameBack("d", 9)).To(BeFalse())

	log = append(logOf("b+"), log...)
	log[0].Overwritten = []string{"b"}
	g.Expect(cameBack("b", 9)).To(BeFalse(), "pods have since been healthy on it")
}

// rolledBack is the log of a value b that the issuer wrote and that was taken back, and then of some more.
func rolledBack(later string, writer string) history.Log {
	log := logOf(later + " a+ b- a+")
	for i, entry := range log {
		entry.Revision, entry.Writers = int64(len(log)-i), []string{writer}
	}
	log.Revision(2).Writers, log.Revision(2).Rollback, log.Revision(3).Undoes = []string{"issuer"}, &history.Rollback{ToID: "a"}, 2
	return log
}

func TestAValueIsRenewedIfTheSameWriterFollowsARollback(t *testing.T) {
	for _, c := range []struct {
		later, writer string
		renewed       bool
	}{{"c-", "issuer", true}, {"d- c-", "issuer", true}, {"c-", "someone", false}, {"d- c+", "issuer", false}, {"", "issuer", false}} {
		log := rolledBack(c.later, c.writer)
		NewWithT(t).Expect(valueOf(log, log[0].ID, 0).Renewed()).To(Equal(c.renewed), "%+v", c)
	}
}

func TestTheEditThatWasTakenBackIsKeptWhateverTheLimit(t *testing.T) {
	for later, excess := range map[string]string{"": "a", "c": "a", "c+": "ba"} {
		NewWithT(t).Expect(ids(rolledBack(later, "").Excess(1)...)).To(Equal(excess), later)
	}
}
