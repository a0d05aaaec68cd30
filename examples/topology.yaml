# From the repository's root: go run ./cmd/penstock run examples/topology.yaml
name: orders-for-two-teams

sources:
  - id: shop
    type: file
    path: examples/orders.csv

transforms:
  - type: join
    source: {type: file, path: examples/countries.csv}
    on: {country: code}
    mode: left
    prefix: country_

sinks:
  - id: finance
    type: sqlite
    path: out/finance.db
    write: upsert
    key: [id]
  - id: marketing
    type: file
    path: out/marketing.jsonl
    transforms:
      - {type: filter, where: status == "paid"}
      - {type: mask, columns: [customer, email]}
