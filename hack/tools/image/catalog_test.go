package main

import (
	"archive/tar"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// pushVersion pushes the project's bundle as if it were of that version.
func pushVersion(t *testing.T, registry, version string) string {
	t.Helper()
	dir, tag := t.TempDir(), registry+"/upkeep-bundle:"+version
	check(t, os.CopyFS(dir, os.DirFS("../../../bundle")))
	path := filepath.Join(dir, "manifests/upkeep.clusterserviceversion.yaml")
	csv, err := os.ReadFile(path)
	check(t, err)
	csv = regexp.MustCompile(`(?m)^(  name: upkeep\.v|  version: ).*`).ReplaceAll(csv, []byte("${1}"+version))
	check(t, os.WriteFile(path, csv, 0o600))
	check(t, pushBundle(tag, dir))
	return tag
}

func TestCatalogUpgradesInTheOrderOfVersions(t *testing.T) {
	registry := startRegistry(t)
	tag, err := remoteName(registry + "/upkeep-catalog:test")
	check(t, err)
	check(t, pushCatalog(tag.String(), []string{pushVersion(t, registry, "0.10.0"), pushVersion(t, registry, "0.9.0")}))

	image, err := remote.Image(tag)
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)
	archive := tar.NewReader(mutate.Extract(image))
	header, err := archive.Next()
	check(t, err)
	if dir := config.Config.Labels[catalogLabel]; dir != "/"+filepath.Dir(header.Name) {
		t.Errorf("the label names %q, and the image holds %s", dir, header.Name)
	}
	blobs, decoder := make([]blob, 4), json.NewDecoder(archive)
	for i := range blobs {
		check(t, decoder.Decode(&blobs[i]))
	}
	if pkg := blobs[0]; pkg.Name != "upkeep" || pkg.DefaultChannel != "candidate" {
		t.Errorf("the package is %+v", pkg)
	}
	want := []channelEntry{{Name: "upkeep.v0.9.0"}, {Name: "upkeep.v0.10.0", Replaces: "upkeep.v0.9.0"}}
	if got := blobs[1].Entries; !slices.Equal(got, want) {
		t.Errorf("the channel is %v, want %v", got, want)
	}
	for _, described := range blobs[2:] {
		pulled, err := pullBundle(described.Image)
		check(t, err)
		if !strings.Contains(described.Image, "@sha256:") || pulled.csv.Name != described.Name {
			t.Errorf("%s has the image %s, which holds %s", described.Name, described.Image, pulled.csv.Name)
		}
	}
}

func TestCatalogRefusesBadBundles(t *testing.T) {
	registry := startRegistry(t)
	good, other := pushVersion(t, registry, "0.1.0"), registry+"/other:1"
	check(t, pushData(other, nil, files{"manager": nil}))
	for want, bundles := range map[string][]string{
		"two of the bundles are upkeep.v0.1.0": {good, good},
		"holds no ClusterServiceVersion":       {other},
		"reading the bundle":                   {registry + "/upkeep-bundle:absent"},
		"is not REGISTRY/NAME:TAG":             {"upkeep-bundle:0.1.0"},
	} {
		if err := pushCatalog(registry+"/upkeep-catalog:test", bundles); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", bundles, err, want)
		}
	}
}
