package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"upkeep.dev/upkeep/test/internal/cluster"
	"upkeep.dev/upkeep/test/internal/harness"
)

func TestPlugin(t *testing.T) {
	harness.Run(t, harness.Options{Cluster: cluster.Options{KeepNamespaces: true}})
}

// user runs the plugin in a namespace.
type user struct{ harness.Namespace }

func newUser() user { return user{harness.NewNamespace()} }

type result struct {
	Code     int
	Out, Err string
}

func (u user) command(args ...string) *exec.Cmd {
	GinkgoHelper()
	program, err := harness.Cluster.Binary(context.Background(), "kubectl-upkeep", "UPKEEP_PLUGIN")
	Expect(err).NotTo(HaveOccurred())
	return u.User.Command(context.Background(), program, args...)
}

func (u user) start(stdin string, args ...string) *gexec.Session {
	GinkgoHelper()
	command := u.command(append(args, "-n", u.Name)...)
	command.Stdin = strings.NewReader(stdin)
	session, err := gexec.Start(command, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill() })
	return session
}

// pipe runs a command line with standard input. Whatever it is, it must not colour a pipe.
func (u user) pipe(stdin, line string) result {
	GinkgoHelper()
	session := u.start(stdin, strings.Fields(line)...).Wait("3m")
	r := result{session.ExitCode(), string(session.Out.Contents()), string(session.Err.Contents())}
	Expect(r.Out + r.Err).NotTo(ContainSubstring("\x1b"))
	return r
}

func (u user) run(line string) result {
	GinkgoHelper()
	return u.pipe("", line)
}

// must returns the output of a command that has to exit with the code.
func (r result) must(code int) string {
	GinkgoHelper()
	Expect(r.Code).To(Equal(code), "exit code; it printed:\n%s%s", r.Out, r.Err)
	return r.Out
}

func items[T any](output string) []T {
	GinkgoHelper()
	var list struct{ Items []T }
	Expect(json.Unmarshal([]byte(output), &list)).To(Succeed())
	return list.Items
}

func (u user) get(object, path string) string {
	GinkgoHelper()
	return u.MustKubectl("get", object, "-o=jsonpath={"+path+"}")
}

// folder takes names and contents in turn.
func folder(files ...string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	for i := 0; i < len(files); i += 2 {
		Expect(os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600)).To(Succeed())
	}
	return dir
}

func join(documents ...string) string { return strings.Join(documents, "\n---\n") }

func object(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, metadata, body)
}

func policy(kind, name, spec string) string {
	return harness.Policy(kind, name, spec)
}

func configMap(name, version string) string {
	return object("v1", "ConfigMap", fmt.Sprintf("%s, labels: {version: %q}", name, version), "data: {key: value}")
}

func service(name string) string {
	return object("v1", "Service", name, "spec: {selector: {app: web}, ports: [{port: 80}]}")
}

// workload has one container, to which container adds, and the given volumes.
func workload(kind, name, container, volumes string) string {
	return object("apps/v1", kind, name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: main, %s}], volumes: [%s]}}}`, name, container, volumes))
}

const (
	password     = "hunter2-s3cret"
	readsSecret  = "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]"
	mountsSecret = "volumeMounts: [{name: db, mountPath: /db}]"
	secretVolume = "{name: db, secret: {secretName: db}}"
)

func secret(value string) string {
	return object("v1", "Secret", "db", "stringData: {password: "+value+"}")
}
