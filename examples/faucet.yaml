# A faucet file, which runs as it is. penstock convert examples/faucet.yaml prints its native form.
version: 1
name: faucet-orders

vars:
  out: out/faucet

params:
  status: {type: string, default: paid}

pipeline:
  source:
    type: csv
    config: {path: examples/orders.csv}
  transforms:
    - type: keys_case
      config: {mode: snake}
  sink:
    type: jsonl

matrix:
  - id: countries
    source:
      config: {path: examples/countries.csv}
    sink:
      config:
        path: ${vars.out}/countries.jsonl
  - id: orders
    depends_on: [countries]
    transforms:
      - type: filter
        config: {path: status, op: eq, value: "${param.status}"}
      - type: redact
        config: {fields: [email]}
    sink:
      type: sqlite
      config:
        database_url: sqlite:${vars.out}/shop.db
        table_name: orders
        column_mapping: auto_map
        write_mode: overwrite
