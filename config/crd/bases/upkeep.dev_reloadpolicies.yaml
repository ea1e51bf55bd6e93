---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: reloadpolicies.upkeep.dev
spec:
  group: upkeep.dev
  names:
    categories:
    - upkeep
    kind: ReloadPolicy
    listKind: ReloadPolicyList
    plural: reloadpolicies
    shortNames:
    - rp
    singular: reloadpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.counts.total
      name: Targets
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ReloadPolicy restarts workloads when their ConfigMaps or Secrets
          change.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ReloadPolicySpec says which workloads restart, for what,
              and how fast.
            properties:
              debounce:
                default: 2s
                description: Debounce is the quiet time before acting, at most ten
                  times this in all. 0s acts at once.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, 10m or 1h30m, of at most
                    87600h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    <= duration('87600h')
              dryRun:
                description: DryRun reports in status what would happen, and writes
                  to nothing else.
                type: boolean
              history:
                description: |-
                  History keeps the recent values of the sources. It is off unless it is given, or rollout.onFailure is Rollback under any
                  strategy but Pinned.
                properties:
                  limit:
                    default: 5
                    description: Limit is how many values of each source are kept.
                      The last on which pods were healthy is always among them.
                    format: int32
                    maximum: 50
                    minimum: 1
                    type: integer
                  secrets:
                    default: false
                    description: Secrets keeps the values of Secrets too, and not
                      only those of ConfigMaps.
                    type: boolean
                type: object
              pin:
                description: Pin says what is copied, under the strategy Pinned. Without
                  it, only ConfigMaps are.
                properties:
                  secrets:
                    default: false
                    description: Secrets copies Secrets too, except those that have
                      a controller, and certificates and tokens, which expire.
                    type: boolean
                type: object
              reload:
                description: Reload tells the application of its new files, under
                  the strategy InPlace. Without it, they are only refreshed.
                properties:
                  delay:
                    default: 5s
                    description: Delay is the time between asking the kubelet for
                      the files and the call.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, 10m or 1h30m, of at
                        most 87600h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        <= duration('87600h')
                  exec:
                    description: Exec is a command to run in the pod. Any exit code
                      but 0 is a failure.
                    properties:
                      command:
                        description: Command is the program and its arguments. No
                          shell reads them.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      container:
                        description: Container is where the command runs. The default
                          is the one that kubectl exec picks.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - command
                    type: object
                  http:
                    description: HTTP is a request to the pod, through the API server's
                      proxy. Any status but 2xx is a failure.
                    properties:
                      method:
                        default: POST
                        description: Method is POST, PUT or GET.
                        enum:
                        - POST
                        - PUT
                        - GET
                        type: string
                      path:
                        default: /
                        description: Path may end in a query.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must begin with /, and have spaces and other special
                            characters percent-encoded
                          rule: self.matches('^/([A-Za-z0-9._~!$&()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*$')
                        - message: must not contain '..'
                          rule: '!self.matches(''([.]|%2[eE]){2}'')'
                      port:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Port is a number, or the name of one of the pod's
                          container ports.
                        maxLength: 15
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a number from 1 to 65535, without quotes,
                            or the name of a container port
                          rule: 'type(self) == int ? self >= 1 && self <= 65535 :
                            self.matches(''^[a-z0-9]+(-[a-z0-9]+)*$'') && self.matches(''[a-z]'')'
                      scheme:
                        default: HTTP
                        description: Scheme is HTTP or HTTPS. The API server does
                          not verify a pod's certificate.
                        enum:
                        - HTTP
                        - HTTPS
                        type: string
                    required:
                    - port
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set only one of http and exec
                  rule: '!(has(self.http) && has(self.exec))'
              rollout:
                default: {}
                description: Rollout paces the restarts.
                properties:
                  bake:
                    description: |-
                      Bake is how long a workload must stay available after its rollout, with no container restart. It keeps its slot meanwhile.
                      If it is not set, a canary that other workloads wait for bakes for 30 seconds, and no other workload bakes.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, 10m or 1h30m, of at
                        most 87600h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        <= duration('87600h')
                  canary:
                    default: 1
                    description: Canary is how many workloads finish a change, bake
                      included, before any other starts it. 0 is none.
                    format: int32
                    maximum: 100000
                    minimum: 0
                    type: integer
                  checks:
                    description: Checks are asked of Prometheus during each bake.
                      With checks and no bake, a canary bakes for two minutes.
                    items:
                      description: |-
                        Check fails a rollout whose pods are ready, but do not work. In its queries, $namespace and $workload stand for the
                        workload, and $pods for its pods that have the change.
                      properties:
                        name:
                          description: Name is for status, Events and metrics.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                        query:
                          description: 'Query is PromQL, as in an alerting rule: any
                            series is a failure.'
                          maxLength: 2048
                          minLength: 1
                          type: string
                        requires:
                          description: Requires is PromQL too. While it has no series,
                            the check has no verdict.
                          maxLength: 2048
                          type: string
                      required:
                      - name
                      - query
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  maxConcurrent:
                    default: 5
                    description: MaxConcurrent is how many workloads roll at once
                      under this policy. 0 is no limit.
                    format: int32
                    maximum: 100000
                    minimum: 0
                    type: integer
                  maxRestarts:
                    default: 3
                    description: MaxRestarts is how many restarts of a container in
                      a new pod make a rollout fail. 0 is never.
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  onDelete:
                    default: Report
                    description: OnDelete is what to do with workloads whose update
                      strategy is OnDelete.
                    enum:
                    - Report
                    - Evict
                    type: string
                  onFailure:
                    default: Halt
                    description: |-
                      OnFailure is Halt, which holds the workloads that wait for the same change; Rollback, which also writes the last
                      good data back to the source; or Continue. Under the strategy Pinned, no source is written: with Halt the workload that
                      failed goes back to its earlier config, and with Rollback so do all that got the change.
                    enum:
                    - Halt
                    - Continue
                    - Rollback
                    type: string
                  timeout:
                    default: 10m
                    description: Timeout is how long a rollout may go without progress
                      before it has failed.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be more than zero
                      rule: self.matches('[1-9]')
                    - message: must be a duration such as 30s, 10m or 1h30m, of at
                        most 87600h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        <= duration('87600h')
                type: object
              sources:
                default: {}
                description: Sources are the objects whose changes count.
                properties:
                  discover:
                    default: All
                    description: Discover is which of the sources that the pod spec
                      uses count.
                    enum:
                    - All
                    - ConfigMaps
                    - Secrets
                    - None
                    type: string
                  exclude:
                    description: Exclude are sources that never count. It beats Discover
                      and Include.
                    items:
                      description: SourceSelector picks sources in the workload's
                        namespace.
                      properties:
                        kind:
                          description: Kind is ConfigMap or Secret, spelled as kubectl
                            takes it, or SecretProviderClass.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be ConfigMap, Secret or SecretProviderClass
                            rule: self.lowerAscii() in ['configmap', 'configmaps',
                              'cm', 'secret', 'secrets', 'secretproviderclass', 'secretproviderclasses.secrets-store.csi.x-k8s.io']
                        name:
                          description: Name is the source's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        selector:
                          description: Selector matches the source's labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - kind
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name and selector
                        rule: has(self.name) != has(self.selector)
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  include:
                    description: Include are sources that count, whole, though no
                      pod spec names them.
                    items:
                      description: SourceSelector picks sources in the workload's
                        namespace.
                      properties:
                        kind:
                          description: Kind is ConfigMap or Secret, spelled as kubectl
                            takes it, or SecretProviderClass.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be ConfigMap, Secret or SecretProviderClass
                            rule: self.lowerAscii() in ['configmap', 'configmaps',
                              'cm', 'secret', 'secrets', 'secretproviderclass', 'secretproviderclasses.secrets-store.csi.x-k8s.io']
                        name:
                          description: Name is the source's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        selector:
                          description: Selector matches the source's labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - kind
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name and selector
                        rule: has(self.name) != has(self.selector)
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              strategy:
                default: Template
                description: |-
                  Strategy is Template; Evict, to replace pods without ever writing the pod template; InPlace, to give running pods
                  the files that their kubelet can refresh, and restart as Template does for any other change; or Pinned, to have each pod
                  read an immutable copy of its config, as that was for its revision.
                enum:
                - Template
                - Evict
                - InPlace
                - Pinned
                type: string
              suspend:
                description: Suspend stops all action. What becomes due meanwhile
                  happens on resume.
                type: boolean
              targets:
                description: Targets are the workloads. They start in this order,
                  then by name.
                items:
                  description: Target picks workloads, by name or by their own labels.
                  properties:
                    kind:
                      description: |-
                        Kind is a built-in kind as kubectl takes it, or plural.group of a kind that
                        the manager was given with --workload-kind. Without it, every built-in kind
                        that the policy can act on is meant.
                      maxLength: 317
                      minLength: 1
                      type: string
                    name:
                      description: Name is the workload's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    selector:
                      description: |-
                        Selector matches the workload's own labels, not those of its pods.
                        An empty one matches the whole namespace.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of name and selector
                    rule: has(self.name) != has(self.selector)
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              when:
                default: AnyChange
                description: When is AnyChange, or RestartRequired for only what the
                  kubelet cannot refresh in place.
                enum:
                - AnyChange
                - RestartRequired
                type: string
              windows:
                description: Windows are the times at which a restart may begin. With
                  none, any time will do.
                items:
                  description: Window is a recurring time in which restarts may begin.
                  properties:
                    duration:
                      description: Duration is how long the window stays open.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be more than zero
                        rule: self.matches('[1-9]')
                      - message: must be a duration such as 30s, 10m or 1h30m, of
                          at most 87600h
                        rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                          duration(self) <= duration('87600h')
                    schedule:
                      description: Schedule is when the window opens, in cron's five
                        fields or as @daily and the like.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must be five cron fields, such as '0 2 * * *'
                        rule: self.matches('^ *(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|[^
                          =]+( +[^ ]+){4}) *$')
                    timeZone:
                      description: TimeZone is an IANA name such as Asia/Tokyo. The
                        default is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
            required:
            - targets
            type: object
            x-kubernetes-validations:
            - message: 'reload needs strategy: InPlace'
              rule: '!has(self.reload) || has(self.strategy) && self.strategy == ''InPlace'''
            - message: 'pin needs strategy: Pinned'
              rule: '!has(self.pin) || has(self.strategy) && self.strategy == ''Pinned'''
          status:
            default:
              observedGeneration: -1
            description: TargetsStatus is the status of a policy that acts on workloads.
            properties:
              checks:
                description: Checks is set for a policy that has rollout.checks.
                properties:
                  message:
                    description: Message is for people.
                    maxLength: 1024
                    type: string
                  observedGeneration:
                    description: ObservedGeneration is the generation whose checks
                      this is about.
                    format: int64
                    type: integer
                  reason:
                    description: Reason is Answerable; NoSeries, if a metric that
                      they name has none; or NoAnswer.
                    maxLength: 63
                    type: string
                required:
                - message
                - observedGeneration
                - reason
                type: object
              conditions:
                description: Conditions are Ready, Reconciling and Stalled. Exactly
                  one is true.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              counts:
                description: Counts are exact, however many objects the list leaves
                  out.
                properties:
                  ready:
                    description: Ready objects are done, or leave Upkeep nothing to
                      do for now.
                    format: int64
                    type: integer
                  reasons:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: Reasons counts the objects by reason.
                    maxProperties: 64
                    type: object
                  reconciling:
                    description: Reconciling objects have work under way.
                    format: int64
                    type: integer
                  stalled:
                    description: Stalled objects need a person.
                    format: int64
                    type: integer
                  total:
                    description: Total is the number of objects.
                    format: int64
                    type: integer
                type: object
              failures:
                description: Failures are the changes whose rollout has failed. They
                  halt other workloads, even if the one that failed is gone.
                items:
                  description: FailedChange is a change that a workload has failed
                    on.
                  properties:
                    available:
                      description: Available is how many available pods the workload
                        needs to count as healthy again.
                      format: int32
                      type: integer
                    id:
                      description: ID identifies the change. For config it is a keyed
                        digest, which reveals no value.
                      maxLength: 64
                      type: string
                    input:
                      description: Input is the config that changed, as the workload's
                        reload record names it. It is empty for a VolumePatch.
                      maxLength: 600
                      type: string
                    since:
                      description: Since is when the failure was first seen.
                      format: date-time
                      type: string
                    stableSeconds:
                      description: StableSeconds is for how long those pods must have
                        been ready.
                      format: int32
                      type: integer
                    value:
                      description: Value is a keyed digest of all that the source
                        held. It is set only if the failure calls for a rollback.
                      maxLength: 64
                      type: string
                    values:
                      description: Values are the keys of Input that changed, each
                        as KEY=ID with a keyed digest. If it is empty, any of them
                        may have.
                      items:
                        maxLength: 300
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    workload:
                      description: Workload is the first that failed on the change.
                      properties:
                        group:
                          description: Group is the workload's API group.
                          type: string
                        kind:
                          description: Kind is the workload's kind.
                          type: string
                        name:
                          description: Name is the workload's name.
                          type: string
                        namespace:
                          description: Namespace is the workload's namespace.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - namespace
                      type: object
                  required:
                  - id
                  - workload
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              lastHandledRequest:
                description: |-
                  LastHandledRequest echoes the annotation upkeep.dev/requested-at once this
                  status rests on reads made after it was set.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              signingKey:
                description: SigningKey is the public key by which kubectl upkeep
                  tells the manager's backups and histories from planted ones.
                maxLength: 64
                type: string
              suspects:
                description: Suspects are the changes on which pods are failing, short
                  of a verdict. One becomes a failure if its workload is deleted.
                items:
                  description: FailedChange is a change that a workload has failed
                    on.
                  properties:
                    available:
                      description: Available is how many available pods the workload
                        needs to count as healthy again.
                      format: int32
                      type: integer
                    id:
                      description: ID identifies the change. For config it is a keyed
                        digest, which reveals no value.
                      maxLength: 64
                      type: string
                    input:
                      description: Input is the config that changed, as the workload's
                        reload record names it. It is empty for a VolumePatch.
                      maxLength: 600
                      type: string
                    since:
                      description: Since is when the failure was first seen.
                      format: date-time
                      type: string
                    stableSeconds:
                      description: StableSeconds is for how long those pods must have
                        been ready.
                      format: int32
                      type: integer
                    value:
                      description: Value is a keyed digest of all that the source
                        held. It is set only if the failure calls for a rollback.
                      maxLength: 64
                      type: string
                    values:
                      description: Values are the keys of Input that changed, each
                        as KEY=ID with a keyed digest. If it is empty, any of them
                        may have.
                      items:
                        maxLength: 300
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    workload:
                      description: Workload is the first that failed on the change.
                      properties:
                        group:
                          description: Group is the workload's API group.
                          type: string
                        kind:
                          description: Kind is the workload's kind.
                          type: string
                        name:
                          description: Name is the workload's name.
                          type: string
                        namespace:
                          description: Namespace is the workload's namespace.
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      - namespace
                      type: object
                  required:
                  - id
                  - workload
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              targets:
                description: Targets lists at most 100 workloads, troubled ones first.
                items:
                  description: ObjectStatus says where one object stands.
                  properties:
                    group:
                      description: Group is the object's API group, empty for the
                        core group.
                      type: string
                    kind:
                      description: Kind is the object's kind.
                      type: string
                    message:
                      description: Message names the cause and the way out.
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace is the object's namespace.
                      type: string
                    reason:
                      description: Reason is one word for scripts.
                      type: string
                  required:
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
