# The parts of Argo Rollouts' CRD that Upkeep reads and writes. Its observedGeneration is a string.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.argoproj.io
spec:
  group: argoproj.io
  names: {kind: Rollout, plural: rollouts}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              paused: {type: boolean}
              replicas: {type: integer, format: int32}
              restartAt: {type: string, format: date-time}
              selector: {type: object, x-kubernetes-preserve-unknown-fields: true}
              template: {type: object, x-kubernetes-preserve-unknown-fields: true}
              workloadRef: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            properties:
              abort: {type: boolean}
              availableReplicas: {type: integer, format: int32}
              observedGeneration: {type: string}
              phase: {type: string}
              replicas: {type: integer, format: int32}
              restartedAt: {type: string, format: date-time}
              updatedReplicas: {type: integer, format: int32}
              workloadObservedGeneration: {type: string}
