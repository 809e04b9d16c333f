version: "2"

run:
  build-tags: [chaos]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -QF1001, -QF1008]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test's helper takes t first.
      - path: _test\.go
        linters: [revive]
        text: context-as-argument
      # The manual shows other libraries as people use them.
      - path: recipes/moving\.go
        linters: [errcheck]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/quorum/quorum]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
