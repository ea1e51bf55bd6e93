apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- webhook.yaml
- rbac.yaml
patches:
- target: {kind: Deployment, name: upkeep-manager}
  patch: |-
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--injection-bind-address=:9443"}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --injection-name=upkeep-injection}
    - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: injection, containerPort: 9443}}
    - {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: injection-cert, mountPath: /tmp/k8s-webhook-server}]}
    - {op: add, path: /spec/template/spec/volumes, value: [{name: injection-cert, emptyDir: {medium: Memory}}]}
