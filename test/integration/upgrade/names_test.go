package upgrade_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

var _ = DescribeTableSubtree("Nothing is gone that was released", func(commit string) {
	DescribeTable("among", func(names func(release) []string, example string) {
		promised := names(releaseAt(commit))
		Expect(promised).To(ContainElement(example))
		Expect(slices.DeleteFunc(missing(promised, names(checkout())), changedDefault.MatchString)).To(BeEmpty())
	},
		Entry("CRD fields, with their types, defaults and choices", crdFields, `ReloadPolicy/v1alpha1.spec.debounce default "2s"`),
		Entry("the manager's flags", func(r release) []string { return flags(r.manager) }, " --reloader-compat"),
		Entry("the plugin's commands and flags", func(r release) []string { return flags(r.plugin) }, "apply -k"),
	)
}, Entry("in 0.1.0", v010), Entry("in 0.2.0", v020))

// changedDefault matches those that the changelog gives an upgrade step for.
var changedDefault = regexp.MustCompile(`\.spec\.(rollout\.canary default 0|rollout\.bake default "0s"|requireReplacement default false)$`)

func missing(promised, present []string) []string {
	return sets.List(sets.New(promised...).Delete(present...))
}

func crdFields(r release) (fields []string) {
	GinkgoHelper()
	var walk func(path string, schema apiextensionsv1.JSONSchemaProps)
	walk = func(path string, schema apiextensionsv1.JSONSchemaProps) {
		fields = append(fields, path+" is "+schema.Type)
		if schema.Default != nil {
			fields = append(fields, path+" default "+string(schema.Default.Raw))
		}
		for _, choice := range schema.Enum {
			fields = append(fields, path+" takes "+string(choice.Raw))
		}
		for name, property := range schema.Properties {
			walk(path+"."+name, property)
			if !slices.Contains(schema.Required, name) {
				fields = append(fields, path+"."+name+" is optional")
			}
		}
		if schema.Items != nil {
			walk(path+"[]", *schema.Items.Schema)
		}
	}
	files, _ := filepath.Glob(filepath.Join(r.root, "config/crd/bases/*.yaml"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		Expect(err).NotTo(HaveOccurred())
		var crd apiextensionsv1.CustomResourceDefinition
		Expect(yaml.Unmarshal(text, &crd)).To(Succeed())
		for _, version := range crd.Spec.Versions {
			walk(crd.Spec.Names.Kind+"/"+version.Name, *version.Schema.OpenAPIV3Schema)
		}
	}
	return fields
}

var (
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	commandList = regexp.MustCompile(`(?s)Available Commands:(.*?)\n\n`)
	commandLine = regexp.MustCompile(`(?m)^  (\S+)`)
)

// flags lists each flag in a program's help after the command that takes it, as in "apply -k".
func flags(program string, command ...string) (found []string) {
	GinkgoHelper()
	help := run(program, append(command, "--help")...)
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		for _, flag := range match[1:] {
			found = append(found, strings.Join(command, " ")+" "+flag)
		}
	}
	for _, match := range commandLine.FindAllStringSubmatch(commandList.FindString(help), -1) {
		found = append(found, flags(program, slices.Concat(command, match[1:])...)...)
	}
	return found
}
