package upgrade_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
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

var _ = DescribeTable("Nothing that was released is gone", func(names func(release) []string, example string) {
	promised := names(earlier())
	Expect(promised).To(ContainElement(example))
	Expect(missing(promised, names(checkout()))).To(BeEmpty())
},
	Entry("Go names, and the values of constants", goNames, `api/v1alpha1.ReasonUpToDate = "UpToDate"`),
	Entry("CRD fields, with their types, defaults and choices", crdFields, `ReloadPolicy/v1alpha1.spec.debounce default "2s"`),
	Entry("the manager's flags", func(r release) []string { return flags(r.manager) }, " --reloader-compat"),
	Entry("the plugin's commands and flags", func(r release) []string { return flags(r.plugin) }, "apply -k"),
)

func missing(promised, present []string) []string {
	return sets.List(sets.New(promised...).Delete(present...))
}

// goNames lists what another module can import.
func goNames(r release) (names []string) {
	GinkgoHelper()
	Expect(fs.WalkDir(os.DirFS(r.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{"internal", "hack", ".git"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(r.root, path), nil, 0)
		if err == nil && file.Name.Name != "main" && ast.FileExports(file) {
			for _, name := range declaredIn(file) {
				names = append(names, filepath.Dir(path)+"."+name)
			}
		}
		return err
	})).To(Succeed())
	return names
}

func declaredIn(file *ast.File) (names []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			name := fmt.Sprintf("%s, %d in, %d out", node.Name, node.Type.Params.NumFields(), node.Type.Results.NumFields())
			if node.Recv != nil {
				name = strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*") + "." + name
			}
			if ast.IsExported(name) {
				names = append(names, name)
			}
			return false
		case *ast.ValueSpec:
			for i, name := range node.Names {
				names = append(names, name.Name)
				if i < len(node.Values) && name.Obj.Kind == ast.Con {
					names = append(names, name.Name+" = "+types.ExprString(node.Values[i]))
				}
			}
		case *ast.TypeSpec:
			names = append(names, node.Name.Name)
			if structure, ok := node.Type.(*ast.StructType); ok {
				for _, field := range fieldNames(structure) {
					names = append(names, node.Name.Name+"."+field)
				}
			}
		}
		return true
	})
	return names
}

func fieldNames(structure *ast.StructType) (names []string) {
	for _, field := range structure.Fields.List {
		for _, name := range field.Names {
			names = append(names, name.Name)
		}
		if embedded := types.ExprString(field.Type); field.Names == nil {
			names = append(names, embedded[strings.LastIndexAny(embedded, "*.")+1:])
		}
	}
	return names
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
