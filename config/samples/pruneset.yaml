# Deletes the objects of "web" whose version label is behind 2.
apiVersion: upkeep.dev/v1alpha1
kind: PruneSet
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  kinds: [Deployment, Service, ConfigMap]
  version: "2"
