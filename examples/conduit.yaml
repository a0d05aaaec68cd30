# A Conduit file, which runs as it is: penstock run examples/conduit.yaml
version: "2.2"
pipelines:
  - id: sign-ups
    status: running
    description: Made-up sign-ups, without the trial accounts
    connectors:
      - id: made-up
        type: source
        plugin: builtin:generator
        settings:
          format.type: structured
          format.options.account: int
          format.options.name: string
          format.options.trial: bool
          recordCount: "20"
      - id: kept
        type: destination
        plugin: builtin:file
        settings:
          path: out/sign-ups.jsonl
    processors:
      - id: no-trials
        plugin: filter
        condition: "{{ .Payload.After.trial }}"
      - id: greet
        plugin: field.set
        settings:
          field: .Payload.After.greeting
          value: "Hello, {{ .Payload.After.name | upper }}"
