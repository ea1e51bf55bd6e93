# Gives every workload in the labelled namespaces the ConfigMap ca-bundle of its own namespace.
apiVersion: upkeep.dev/v1alpha1
kind: ClusterVolumePatch
metadata:
  name: ca-bundle
spec:
  namespaceSelector: {matchLabels: {example.com/company-ca: "true"}}
  targets:
  - selector: {}
  volumes:
  - {name: ca, configMap: {name: ca-bundle}}
  mounts:
  - {name: ca, mountPath: /etc/ssl/company, readOnly: true, containers: ["*"]}
  env:
  - {name: SSL_CERT_FILE, value: /etc/ssl/company/ca.crt, containers: ["*"]}
