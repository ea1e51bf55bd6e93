package hook_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/hook"
)

func TestAPathCannotLeaveThePod(t *testing.T) {
	g := NewWithT(t)
	for _, path := range []string{"/../../secrets", "/a/%2e%2E/b", "/a/.%2e", "reload", "*", "http://other/", "/a\nb", "/%zz"} {
		g.Expect(hook.Compile(&v1alpha1.Reload{HTTP: &v1alpha1.HTTPHook{Path: path}})).Error().To(MatchError(HavePrefix("spec.reload.http.path")), path)
	}
}

func TestAMessageQuotesNoQueryAndNoArgument(t *testing.T) {
	g := NewWithT(t)
	for want, spec := range map[string]*v1alpha1.Reload{
		"POST /reload on port 0": {HTTP: &v1alpha1.HTTPHook{Path: "/reload?token=hunter2"}},
		`the command "cli\x1b"`:  {Exec: &v1alpha1.ExecHook{Command: []string{"cli\x1b", "--password=hunter2"}}},
	} {
		g.Expect(hook.Compile(spec)).To(HaveField("String()", want))
	}
}
