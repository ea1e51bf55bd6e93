package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func (r *reader) kustomize(dir string) error {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	files := &guardedFiles{FileSystem: filesys.MakeFsOnDisk(), suspects: map[string]error{}}
	resources, err := krusty.MakeKustomizer(options).Run(files, dir)
	if err != nil {
		return cmp.Or(files.fault, files.blame(err), fmt.Errorf("%s: %w", dir, err))
	}
	text, err := resources.AsYaml()
	if err != nil {
		return cmp.Or(errors.Join(slices.Collect(maps.Values(files.suspects))...), fmt.Errorf("%s: %w", dir, err))
	}
	return r.stream("kustomize build of "+dir, bytes.NewReader(text))
}

// guardedFiles holds kustomize to the limits. It cannot tell a resource from a generator's
// data, which may be anything, so other faults only explain why a build has failed.
type guardedFiles struct {
	filesys.FileSystem
	budget   budget
	fault    error
	suspects map[string]error // by path
}

// blame returns the fault of a file that kustomize's error names.
func (g *guardedFiles) blame(failure error) error {
	for _, path := range slices.Sorted(maps.Keys(g.suspects)) {
		if strings.Contains(failure.Error(), filepath.Base(path)) {
			return g.suspects[path]
		}
	}
	return nil
}

func (g *guardedFiles) ReadFile(path string) ([]byte, error) {
	if !isManifest(path) {
		return g.FileSystem.ReadFile(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	text, err := g.budget.text(io.TeeReader(file, &data))
	for d := range split(text) {
		if err = g.budget.vet(d); err != nil {
			break
		}
	}
	switch _, fatal := errors.AsType[limitError](err); {
	case fatal:
		g.fault = fmt.Errorf("%s: %w", path, err)
		return nil, g.fault
	case err != nil:
		g.suspects[path] = fmt.Errorf("%s: %w", path, err)
	case !utf8.Valid(data.Bytes()): // It is UTF-16, which kustomize does not decode.
		return []byte(text), nil
	}
	return data.Bytes(), nil
}
