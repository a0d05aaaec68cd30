# From the repository's root: go run ./cmd/penstock run examples/orders.yaml
name: paid-orders
params:
  floor: {type: float, default: 0}

source:
  type: file
  path: examples/orders.csv

transforms:
  - type: filter
    where: status == "paid" && amount > ${param.floor}
  - type: mask
    columns: [email]
    method: partial
  - type: drop
    columns: [status]

sink:
  type: file
  path: out/paid-orders.jsonl
