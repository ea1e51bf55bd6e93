package harness

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
)

// Shell runs commands from the manual in a folder, until one fails. In them, kubectl and its plugin act in the namespace.
func (n Namespace) Shell(dir, script, stdin string) (string, error) {
	GinkgoHelper()
	ctx := context.Background()
	kubectl, err := cluster.Tool(ctx, "kubectl")
	Expect(err).NotTo(HaveOccurred())
	plugin, err := Cluster.Binary(ctx, "kubectl-upkeep", "UPKEEP_PLUGIN")
	Expect(err).NotTo(HaveOccurred())
	const prelude = `kubectl() { if [ "$1" = upkeep ]; then shift; "$PLUGIN" -n "$NS" "$@"; else "$KUBECTL" -n "$NS" "$@"; fi; }` + "\n"
	command := n.User.Command(ctx, "sh", "-ec", prelude+script)
	command.Dir, command.Stdin = dir, strings.NewReader(stdin)
	command.Env = append(command.Env, "KUBECTL="+kubectl, "PLUGIN="+plugin, "NS="+n.Name)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, output)
	}
	return string(output), err
}
