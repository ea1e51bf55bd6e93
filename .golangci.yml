version: "2"

run:
  build-tags: [e2e, interop]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - fatcontext
    - funlen
    - ginkgolinter
    - gocognit
    - gocritic
    - intrange
    - lll
    - loggercheck
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        independent-tests:
          files: ["**/test/internal/**", "**/test/e2e/**"]
          deny:
            - pkg: upkeep.dev/upkeep/controllers
              desc: tests check the controllers from outside
        # Imports run downwards: the controllers, cluster, engine, report, plan, model.
        model:
          files: ["**/internal/model/**"]
          deny:
            - {pkg: upkeep.dev/upkeep/controllers/internal/plan, desc: the model is below the planners}
        planners:
          files: ["**/internal/model/**", "**/internal/plan/**"]
          deny:
            - {pkg: upkeep.dev/upkeep/controllers/internal/report, desc: planners return outcomes}
            - {pkg: sigs.k8s.io/controller-runtime, desc: planners are pure}
        below-the-engine:
          files: ["**/internal/model/**", "**/internal/plan/**", "**/internal/report/**"]
          deny:
            - {pkg: upkeep.dev/upkeep/controllers/internal/engine, desc: the engine calls these}
        no-clients:
          files: ["**/internal/model/**", "**/internal/plan/**", "**/internal/report/**", "**/internal/engine/**", "**/internal/stakater/**"]
          allow: [k8s.io/client-go/kubernetes/scheme]
          list-mode: lax
          deny:
            - {pkg: upkeep.dev/upkeep/controllers/internal/cluster, desc: take an interface}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client, desc: only internal/cluster has clients}
            - {pkg: k8s.io/client-go/kubernetes, desc: only internal/cluster has clients}
            - {pkg: k8s.io/client-go/dynamic, desc: only internal/cluster has clients}
            - {pkg: k8s.io/client-go/rest, desc: only internal/cluster has clients}
        reloader-at-the-edge:
          files: ["**/controllers/internal/**", "!**/internal/stakater/**"]
          deny:
            - {pkg: upkeep.dev/upkeep/controllers/internal/stakater, desc: only the controllers know of Reloader}
    funlen:
      lines: 70
      statements: 45
    gocognit:
      min-complexity: 25
    lll:
      line-length: 140
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tables and Ginkgo containers are long by nature.
      - path: _test\.go
        linters: [funlen, gocognit, lll]
      # A marker cannot be wrapped.
      - source: '^\s*// ?\+'
        linters: [lll]
      # Ginkgo and Gomega are made to be dot-imported.
      - source: '\. "github.com/onsi/'
        linters: [revive, staticcheck]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [upkeep.dev/upkeep]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
