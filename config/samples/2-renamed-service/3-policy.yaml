apiVersion: upkeep.dev/v1alpha1
kind: PruneSet
metadata:
  name: my-api
spec:
  selector: {} # the whole namespace, since these Services have no other label
  kinds: [Service]
  version: "2"
  gracePeriod: 3s
