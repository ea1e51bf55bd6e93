package refs

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const secretsStoreDriver = "secrets-store.csi.k8s.io" //nolint:gosec // A driver's name.

// mount is how one container sees a volume.
type mount struct {
	via Via
	// subPath is the part that it sees: empty for all, or when only the running pod knows.
	subPath string
}

func mountOf(m corev1.VolumeMount, runsOnce bool) mount {
	switch {
	case m.SubPath != "" || m.SubPathExpr != "":
		if cleaned := path.Clean(m.SubPath); cleaned != "." && !strings.HasPrefix(cleaned, "..") {
			return mount{via: SubPath, subPath: cleaned}
		}
		return mount{via: SubPath}
	case runsOnce:
		return mount{via: InitVolume}
	default:
		return mount{via: Volume}
	}
}

func (m mount) sees(file string) bool {
	return m.subPath == "" || strings.HasPrefix(path.Clean(file)+"/", m.subPath+"/")
}

// BehindSubPath returns the keys of which at least one must exist for a mount's subPath to be a file or a directory of
// the volume, which may be nil. known is false if the mount has no subPath, or the volume is optional or has other files too.
func BehindSubPath(volume *corev1.Volume, m corev1.VolumeMount) (keys []Use, known bool) {
	sees := mountOf(m, false)
	if volume == nil || sees.subPath == "" {
		return nil, false
	}
	for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if source.ConfigMap == nil && source.Secret == nil {
			return nil, false
		}
	}
	var w walker
	w.volume(&volume.VolumeSource, []mount{sees})
	for _, use := range w.uses {
		if isConfig := use.Kind == ConfigMap || use.Kind == Secret; isConfig && use.Via == SubPath {
			keys = append(keys, use)
		} else if isConfig {
			known = known || use.Required
		}
	}
	return keys, known
}

func (w *walker) volume(source *corev1.VolumeSource, mounts []mount) {
	if v := source.ConfigMap; v != nil {
		w.files(ConfigMap, v.Name, v.Items, v.Optional, mounts)
	}
	if v := source.Secret; v != nil {
		w.files(Secret, v.SecretName, v.Items, v.Optional, mounts)
	}
	if v := source.Projected; v != nil {
		for _, projection := range v.Sources {
			if p := projection.ConfigMap; p != nil {
				w.files(ConfigMap, p.Name, p.Items, p.Optional, mounts)
			}
			if p := projection.Secret; p != nil {
				w.files(Secret, p.Name, p.Items, p.Optional, mounts)
			}
		}
	}
	if v := source.PersistentVolumeClaim; v != nil {
		w.add(Claim, v.ClaimName, "", Named, true)
	}
	if v := source.CSI; v != nil && v.Driver == secretsStoreDriver {
		class := v.VolumeAttributes["secretProviderClass"]
		w.named(SecretProviderClass, class)
		for _, m := range mounts {
			w.add(SecretProviderClass, class, "", m.via, false)
		}
	}
	if v := source.Ephemeral; v != nil && v.VolumeClaimTemplate != nil {
		w.cloneSource(&v.VolumeClaimTemplate.Spec)
	}
	w.driver(source)
}

// files records a ConfigMap or Secret that a volume turns into files. The kubelet
// sets up only volumes that some container mounts, but of those, every item.
func (w *walker) files(kind Kind, name string, items []corev1.KeyToPath, optional *bool, mounts []mount) {
	needed := required(optional) && len(mounts) > 0
	w.add(kind, name, "", Named, needed)
	for _, item := range items {
		w.add(kind, name, item.Key, Named, needed)
	}
	for _, m := range mounts {
		if len(items) == 0 {
			// Each key is a file of its own name. The kubelet makes an empty folder for a subPath that is none.
			w.add(kind, name, m.subPath, m.via, needed && m.subPath == "")
		}
		for _, item := range items {
			if m.sees(item.Path) {
				w.add(kind, name, item.Key, m.via, needed)
			}
		}
	}
}

func (w *walker) cloneSource(spec *corev1.PersistentVolumeClaimSpec) {
	if ref := spec.DataSource; ref != nil && ref.Kind == string(Claim) {
		w.named(Claim, ref.Name)
	}
	if ref := spec.DataSourceRef; ref != nil && ref.Kind == string(Claim) && ref.Namespace == nil {
		w.named(Claim, ref.Name)
	}
}

// driver records what a storage driver reads on the pod's behalf.
func (w *walker) driver(source *corev1.VolumeSource) {
	var credentials *corev1.LocalObjectReference
	switch {
	case source.AzureFile != nil:
		w.named(Secret, source.AzureFile.SecretName)
	case source.Glusterfs != nil:
		w.named(Endpoints, source.Glusterfs.EndpointsName)
	case source.CSI != nil:
		credentials = source.CSI.NodePublishSecretRef
	case source.CephFS != nil:
		credentials = source.CephFS.SecretRef
	case source.Cinder != nil:
		credentials = source.Cinder.SecretRef
	case source.FlexVolume != nil:
		credentials = source.FlexVolume.SecretRef
	case source.ISCSI != nil:
		credentials = source.ISCSI.SecretRef
	case source.RBD != nil:
		credentials = source.RBD.SecretRef
	case source.ScaleIO != nil:
		credentials = source.ScaleIO.SecretRef
	case source.StorageOS != nil:
		credentials = source.StorageOS.SecretRef
	}
	if credentials != nil {
		w.named(Secret, credentials.Name)
	}
}
