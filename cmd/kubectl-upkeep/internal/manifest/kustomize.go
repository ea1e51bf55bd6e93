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
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// A build may take this much memory, and this much more for each byte that it has read.
const baseMemory, memoryPerByte = 256 << 20, 400

// kustomize gives up on a build that outgrows its input. Kustomize has many ways to make a few lines expand without end: aliases
// in an inline patch, a patch or a replacement that copies a field into itself. It cannot be stopped, so the command has to end.
func (r *reader) kustomize(dir string) error {
	files := &guardedFiles{FileSystem: filesys.MakeFsOnDisk(), suspects: map[string]error{}}
	var text []byte
	before, built := heapBytes(), make(chan error, 1)
	go func() {
		var err error
		text, err = files.build(dir)
		built <- err
	}()
	for {
		select {
		case err := <-built:
			if err != nil {
				return err
			}
			return r.stream("kustomize build of "+dir, bytes.NewReader(text))
		case <-time.After(10 * time.Millisecond):
		}
		if limit := baseMemory + memoryPerByte*files.read.Load(); heapBytes()-before > limit {
			return fmt.Errorf("%s: building it takes more than the limit of %d MiB of memory; look for aliases of aliases in a patch, "+
				"or for a patch or replacement that copies a field into itself", dir, limit>>20)
		}
	}
}

func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func (g *guardedFiles) build(dir string) ([]byte, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	resources, err := krusty.MakeKustomizer(options).Run(g, dir)
	if err != nil {
		return nil, cmp.Or(g.fault, g.blame(err), fmt.Errorf("%s: %w", dir, err))
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, cmp.Or(errors.Join(slices.Collect(maps.Values(g.suspects))...), fmt.Errorf("%s: %w", dir, err))
	}
	return text, nil
}

// guardedFiles holds kustomize to the limits. It cannot tell a resource from a generator's
// data, which may be anything, so other faults only explain why a build has failed.
type guardedFiles struct {
	filesys.FileSystem
	budget   budget
	read     atomic.Int64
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
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	text, err := g.budget.text(io.TeeReader(file, &data))
	g.read.Add(int64(data.Len()))
	for d := range split(text) {
		if err = g.budget.vet(d); err != nil {
			break
		}
	}
	switch _, fatal := errors.AsType[limitError](err); {
	case fatal:
		g.fault = fmt.Errorf("%s: %w", path, err)
		return nil, g.fault
	case !isManifest(path):
	case err != nil:
		g.suspects[path] = fmt.Errorf("%s: %w", path, err)
	case !utf8.Valid(data.Bytes()): // It is UTF-16, which kustomize does not decode.
		return []byte(text), nil
	}
	return data.Bytes(), nil
}
