package stakater_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	"upkeep.dev/upkeep/controllers/internal/model/workload"
	"upkeep.dev/upkeep/controllers/internal/stakater"
)

func translate(list string) stakater.Translation {
	settings, _ := parse("--reloader-compat", nil)
	w := &workload.Workload{Annotations: map[string]string{"configmap.reloader.stakater.com/reload": list}}
	return settings.Translate(w, func(string) (labels.Set, bool) { return nil, true })
}

func TestRegularExpressionsHaveALimit(t *testing.T) {
	g := NewWithT(t)
	g.Expect(translate(strings.Repeat("shop.example.com-config-[a-z0-9]{10},", 100)).Problems).To(BeEmpty())
	for _, list := range []string{strings.Repeat("a{1000}", 100), strings.Repeat(`\pL,`, 50_000), strings.Repeat("(,", 50_000), strings.Repeat(".", 2000)} {
		g.Expect(translate(list).Problems).To(ContainElement(ContainSubstring("limit")), "%.20s", list)
	}
}

// FuzzNameList checks that whatever follows a name in a list, that name counts.
func FuzzNameList(f *testing.F) {
	for _, seed := range []string{"*", "a.b, c", "((a{30}){30})", `\pL{1000}`, "("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		if rules := translate("first," + rest).Rules; rules == nil || rules.Sources.Named[0].Name != "first" {
			t.Errorf("rules: %+v", rules)
		}
	})
}
