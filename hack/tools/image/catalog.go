package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
)

const catalogLabel = "operators.operatorframework.io.index.configs.v1"

// blob is one document of a file-based catalog: a package, a channel or a bundle.
type blob struct {
	Schema         string             `json:"schema"`
	Name           string             `json:"name"`
	Package        string             `json:"package,omitempty"`
	DefaultChannel string             `json:"defaultChannel,omitempty"`
	Icon           *olm.Icon          `json:"icon,omitempty"`
	Entries        []channelEntry     `json:"entries,omitempty"`
	Image          string             `json:"image,omitempty"`
	Properties     []property         `json:"properties,omitempty"`
	RelatedImages  []olm.RelatedImage `json:"relatedImages,omitempty"`
}

type channelEntry struct {
	Name     string `json:"name"`
	Replaces string `json:"replaces,omitempty"`
}

type property struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
}

// csvMetadata is what a console shows of a bundle before it is installed.
type csvMetadata struct {
	Annotations     map[string]string             `json:"annotations"`
	CRDDescriptions olm.CustomResourceDefinitions `json:"crdDescriptions"`
	Description     string                        `json:"description"`
	DisplayName     string                        `json:"displayName"`
	InstallModes    []olm.InstallMode             `json:"installModes"`
	Keywords        []string                      `json:"keywords"`
	Maintainers     []olm.Maintainer              `json:"maintainers,omitempty"`
	Maturity        string                        `json:"maturity"`
	MinKubeVersion  string                        `json:"minKubeVersion"`
	Provider        olm.AppLink                   `json:"provider"`
}

// pushCatalog pushes a catalog with one channel, in which each version replaces the one before. The image holds only
// /configs: OLM brings the program that serves it.
func pushCatalog(tag string, images []string) error {
	bundles := make([]*bundle, len(images))
	for i, image := range images {
		var err error
		if bundles[i], err = pullBundle(image); err != nil {
			return fmt.Errorf("reading the bundle %s: %w", image, err)
		}
	}
	blobs, err := catalogOf(bundles)
	var text bytes.Buffer
	for _, b := range blobs {
		err = errors.Join(err, json.NewEncoder(&text).Encode(b))
	}
	if err != nil {
		return err
	}
	return pushData(tag, map[string]string{catalogLabel: "/configs"}, files{"configs/catalog.json": text.Bytes()})
}

func catalogOf(bundles []*bundle) ([]blob, error) {
	slices.SortFunc(bundles, func(a, b *bundle) int { return a.csv.Spec.Version.Compare(b.csv.Spec.Version.Version) })
	latest := bundles[len(bundles)-1]
	pkg := blob{Schema: "olm.package", Name: latest.labels[packageLabel], DefaultChannel: latest.labels[channelLabel]}
	if icons := latest.csv.Spec.Icon; len(icons) > 0 {
		pkg.Icon = &icons[0]
	}
	channel := blob{Schema: "olm.channel", Name: pkg.DefaultChannel, Package: pkg.Name}
	var blobs []blob
	var previous string
	for _, b := range bundles {
		if b.csv.Name == previous {
			return nil, fmt.Errorf("two of the bundles are %s", previous)
		}
		described, err := b.blob()
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, described)
		channel.Entries = append(channel.Entries, channelEntry{Name: b.csv.Name, Replaces: previous})
		previous = b.csv.Name
	}
	return append([]blob{pkg, channel}, blobs...), nil
}

func (b *bundle) blob() (blob, error) {
	spec, pkg := b.csv.Spec, b.labels[packageLabel]
	described := blob{
		Schema: "olm.bundle", Name: b.csv.Name, Package: pkg, Image: b.image,
		// A mirror for a disconnected cluster copies these.
		RelatedImages: []olm.RelatedImage{{Name: "bundle", Image: b.image}, {Name: "manager", Image: b.csv.Annotations["containerImage"]}},
	}
	errs := []error{
		addProperty(&described, "olm.package", map[string]string{"packageName": pkg, "version": spec.Version.String()}),
		addProperty(&described, "olm.csv.metadata", csvMetadata{
			Annotations: b.csv.Annotations, CRDDescriptions: spec.CustomResourceDefinitions, Description: spec.Description,
			DisplayName: spec.DisplayName, InstallModes: spec.InstallModes, Keywords: spec.Keywords, Maintainers: spec.Maintainers,
			Maturity: spec.Maturity, MinKubeVersion: spec.MinKubeVersion, Provider: spec.Provider,
		}),
	}
	for _, crd := range spec.CustomResourceDefinitions.Owned {
		_, group, _ := strings.Cut(crd.Name, ".")
		errs = append(errs, addProperty(&described, "olm.gvk", map[string]string{"group": group, "version": crd.Version, "kind": crd.Kind}))
	}
	return described, errors.Join(errs...)
}

func addProperty[T csvMetadata | map[string]string](b *blob, kind string, value T) error {
	text, err := json.Marshal(value)
	b.Properties = append(b.Properties, property{Type: kind, Value: text})
	return err
}
