package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/yaml"
)

const (
	annotationsFile = "metadata/annotations.yaml"
	packageLabel    = "operators.operatorframework.io.bundle.package.v1"
	channelLabel    = "operators.operatorframework.io.bundle.channel.default.v1"
)

// pushBundle pushes the image that a bundle's bundle.Dockerfile describes.
func pushBundle(tag, dir string) error {
	root, content := os.DirFS(dir), files{}
	paths, err := fs.Glob(root, "manifests/*")
	if err != nil {
		return err
	}
	for _, path := range append(paths, annotationsFile) {
		if content[path], err = fs.ReadFile(root, path); err != nil {
			return fmt.Errorf("%s is not a bundle: %w", dir, err)
		}
	}
	var metadata struct{ Annotations map[string]string }
	if err := yaml.Unmarshal(content[annotationsFile], &metadata); err != nil {
		return err
	}
	return pushData(tag, metadata.Annotations, content)
}

// bundle is what a catalog needs of a bundle that has been pushed.
type bundle struct {
	// image names it by digest, so that a catalog goes on meaning what it did.
	image  string
	labels map[string]string
	csv    olm.ClusterServiceVersion
}

func pullBundle(tag string) (*bundle, error) {
	reference, err := remoteName(tag)
	if err != nil {
		return nil, err
	}
	image, err := remote.Image(reference, withCredentials)
	if err != nil {
		return nil, err
	}
	digest, digestErr := image.Digest()
	config, configErr := image.ConfigFile()
	if err := errors.Join(digestErr, configErr); err != nil {
		return nil, err
	}
	b := &bundle{image: reference.Context().Digest(digest.String()).String(), labels: config.Config.Labels}
	content := mutate.Extract(image)
	defer content.Close()
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("it holds no ClusterServiceVersion")
		} else if err != nil {
			return nil, err
		}
		if strings.HasSuffix(header.Name, ".clusterserviceversion.yaml") {
			text, err := io.ReadAll(archive)
			return b, errors.Join(err, yaml.Unmarshal(text, &b.csv))
		}
	}
}
