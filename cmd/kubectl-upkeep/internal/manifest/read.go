// Package manifest reads Kubernetes objects as kubectl does, with cli-runtime's builder.
//
// The builder shows nobody the text that it reads, and some mistakes are gone without a trace once that is parsed. So
// each file is opened here, checked against the limits (limits.go) and for what would be misread (syntax.go), and then
// streamed to the builder a document at a time.
package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/kustomize/api/konfig"
)

// Input is what -f, -R and -k name.
type Input struct {
	Files     []string
	Recursive bool
	Kustomize string
}

type reader struct {
	budget
	objects []Object
}

// Read returns the objects in order. The file "-" is stdin.
func (in Input) Read(ctx context.Context, stdin io.Reader) (_ []Object, err error) {
	r := &reader{}
	switch {
	case in.Kustomize != "" && len(in.Files) > 0:
		return nil, errors.New("give -f or -k, not both")
	case in.Kustomize != "":
		err = r.kustomize(in.Kustomize)
	}
	for _, name := range in.Files {
		switch {
		case name == "-":
			err = errors.Join(err, r.stream("standard input", stdin))
		case strings.HasPrefix(name, "http://"), strings.HasPrefix(name, "https://"):
			err = errors.Join(err, r.url(ctx, name))
		default:
			err = errors.Join(err, r.pattern(name, in.Recursive))
		}
	}
	if err != nil {
		return nil, err
	}
	return r.objects, nil
}

func (r *reader) url(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: the server answered %s", request.URL.Redacted(), response.Status)
	}
	return r.stream(request.URL.Redacted(), response.Body)
}

// pattern reads a file or a folder, or if there is none of that name, those that it matches as a glob.
func (r *reader) pattern(pattern string, recursive bool) (err error) {
	paths := []string{pattern}
	if _, absent := os.Stat(pattern); errors.Is(absent, fs.ErrNotExist) {
		if paths, err = filepath.Glob(pattern); len(paths) == 0 {
			return cmp.Or(err, absent)
		}
	}
	for _, path := range paths {
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			err = r.folder(path, recursive)
		} else {
			err = r.file(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isManifest takes an extension in any letter case. A file that was passed over would have its objects pruned.
func isManifest(path string) bool {
	return slices.Contains(resource.FileExtensions, strings.ToLower(filepath.Ext(path)))
}

func (r *reader) folder(path string, recursive bool) error {
	// The separator makes the walk follow a folder that is given as a link.
	visitors, err := resource.ExpandPathsToFileVisitors(nil, path+string(filepath.Separator), recursive, nil, nil)
	for _, visitor := range visitors {
		file, _ := visitor.(*resource.FileVisitor)
		switch name := filepath.Base(file.Path); {
		case slices.Contains(konfig.RecognizedKustomizationFileNames(), name):
			return fmt.Errorf("%s is a kustomization; give its folder with -k", file.Path)
		case isManifest(name) && !strings.HasPrefix(name, "._"): // macOS leaves those in archives.
			if err := r.file(file.Path); err != nil {
				return err
			}
		}
	}
	return err
}

func (r *reader) file(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.stream(path, file)
}

func (r *reader) stream(name string, stream io.Reader) error {
	text, err := r.text(stream)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	number := 0
	for d := range split(text) {
		number++
		origin := fmt.Sprintf("%s: document %d", name, number)
		if err := r.vet(d); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		objects, err := build(d, origin)
		if err != nil {
			return err
		}
		r.objects = append(r.objects, objects...)
	}
	return nil
}
