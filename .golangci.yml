version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  exclusions:
    rules:
      # These assertions return the error that they expected.
      - linters: [errcheck]
        source: 'WantCode\(|\b[wm]\.refused\('
  settings:
    errcheck:
      # Terminal output, and the closing of what was only read or is being discarded.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*database/sql.Rows).Close
        # These return the error that they were given, for chaining.
        - (*github.com/penstock-io/penstock/fault.Error).Suggest
        - (*github.com/penstock-io/penstock/fault.Error).At
        - (*github.com/penstock-io/penstock/fault.Error).InField
        - (*github.com/penstock-io/penstock/fault.Error).InFile
        - (*github.com/penstock-io/penstock/fault.Error).WithFix
        - (*github.com/penstock-io/penstock/fault.Error).Under
        - (github.com/penstock-io/penstock/connector/setting.Position).Mark
    misspell:
      # British spellings, and the typos that tests make on purpose.
      ignore-rules: [spelt, misspelt, transfroms, overwirte, preveiw]
    depguard:
      # Imports point one way: front doors, op; api, engine, connector, record.
      rules:
        public-packages-use-the-standard-library:
          list-mode: strict
          files: ["**/fault/*.go", "**/record/*.go", "**/connector/*.go", "**/connector/*/*.go", "**/internal/wire/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/penstock-io/penstock/fault
            - github.com/penstock-io/penstock/record
            - github.com/penstock-io/penstock/connector
            - github.com/penstock-io/penstock/internal/wire
        connectors-know-neither-the-engine-nor-each-other:
          files: ["**/internal/connectors/*/*.go", "**/internal/format/**", "**/internal/transform/**", "**/internal/expression/**", "**/internal/sqltable/**", "**/internal/dialect/**", "**/internal/plugin/**", "!$test"]
          deny:
            - pkg: github.com/penstock-io/penstock/internal/connectors
            - pkg: github.com/penstock-io/penstock/internal/engine
            - pkg: github.com/penstock-io/penstock/internal/spec
            - pkg: github.com/penstock-io/penstock/internal/store
            - pkg: github.com/penstock-io/penstock/internal/op
            - pkg: github.com/penstock-io/penstock/internal/api
        the-core-knows-no-connector:
          files: ["**/internal/engine/**", "**/internal/spec/**", "**/internal/store/**", "**/internal/supervisor/**", "**/internal/plan/**", "!$test"]
          deny:
            - pkg: github.com/penstock-io/penstock/internal/connectors
            - pkg: github.com/penstock-io/penstock/internal/format
            - pkg: github.com/penstock-io/penstock/internal/op
            - pkg: github.com/penstock-io/penstock/internal/api
        the-registry-and-front-doors-know-no-pipeline:
          files: ["**/internal/op/**", "**/internal/cli/**", "**/internal/mcp/**", "**/internal/server/**", "!$test"]
          deny:
            - pkg: github.com/penstock-io/penstock/internal/api
            - pkg: github.com/penstock-io/penstock/internal/connectors
            - pkg: github.com/penstock-io/penstock/internal/engine
            - pkg: github.com/penstock-io/penstock/internal/spec
            - pkg: github.com/penstock-io/penstock/internal/store
            - pkg: github.com/penstock-io/penstock/internal/supervisor

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
