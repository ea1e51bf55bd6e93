//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"upkeep.dev/upkeep/test/internal/cluster"
)

const (
	system  = cluster.SystemNamespace
	ours    = "--selector=app.kubernetes.io/name=upkeep"
	waiting = "--timeout=3m"
)

// installer is one of the documented ways to install and uninstall, for a manager that has to serve the namespaces.
type installer struct {
	name    string
	install func(namespaces []string) (uninstall func())
}

var installers = []installer{
	{"kustomize", func([]string) func() { return applyOverlay(cluster.Path("config/default")) }},
	{"helm", installChart},
	{"namespaced", func(namespaces []string) func() { return applyOverlay(namespacedOverlay(namespaces)) }},
}

func applyOverlay(dir string) func() {
	manifests := regexp.MustCompile(`(?m)image: upkeep:.*$`).ReplaceAllLiteralString(kubectl("kustomize", dir), "image: "+*image)
	pipe(manifests, "apply", "-f-")
	return func() {
		deleteCRDs()
		pipe(manifests, "delete", "--ignore-not-found", "-f-", waiting)
	}
}

// namespacedOverlay adapts a copy of config/namespaced as its comment tells users to.
func namespacedOverlay(namespaces []string) string {
	config := GinkgoT().TempDir()
	Expect(os.CopyFS(config, os.DirFS(cluster.Path("config")))).To(Succeed())
	for _, namespace := range namespaces {
		writeFile(config, "namespaced/"+namespace+"/kustomization.yaml", fmt.Sprintf("namespace: %s\nresources: [../tenant]\n", namespace))
	}
	shipped, err := os.ReadFile(config + "/namespaced/kustomization.yaml")
	Expect(err).NotTo(HaveOccurred())
	writeFile(config, "namespaced/kustomization.yaml", strings.NewReplacer(
		"- default", "- "+strings.Join(namespaces, "\n- "),
		"--namespaces=default", `"--namespaces=`+strings.Join(namespaces, ",")+`"`,
	).Replace(string(shipped)))
	return config + "/namespaced"
}

func installChart([]string) func() {
	colon := strings.LastIndex(*image, ":")
	kubectl("apply", "-f", cluster.Path("config/manager/namespace.yaml"))
	helm("install", "upkeep", cluster.Path("config/chart"), "--namespace", system, "--set=injection.enabled=true",
		"--set=prometheus.url=http://"+prometheusAddress(),
		"--set-string", "image.repository="+(*image)[:colon], "--set-string", "image.tag="+(*image)[colon+1:])
	return func() {
		deleteCRDs()
		helm("uninstall", "upkeep", "--namespace", system, "--cascade=foreground", "--wait")
		kubectl("delete", "clusterroles", ours)
		kubectl("delete", "namespace", system, waiting)
	}
}

func deleteCRDs() {
	kubectl("delete", "crd", "volumepatches.upkeep.dev", "clustervolumepatches.upkeep.dev", waiting)
	kubectl("delete", "crd", ours, waiting)
}
