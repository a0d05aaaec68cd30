# From the repository's root, after registering this and a sink template with --launch:
#   go run ./cmd/penstock templates run shop --sink local --param floor=10
kind: source-template
name: shop
description: The shop's orders, and the countries that they go to.
params:
  floor: {type: float, default: 0, description: The least amount of an order.}

source:
  type: file
  path: examples/${stream}.csv

streams:
  - name: countries
    key: [code]
    write: [overwrite]
    tags: [reference]
  - name: orders
    key: [id]
    write: [upsert, overwrite]
    tags: [core]
    depends_on: [countries]
    transforms:
      - {type: filter, where: "amount >= ${param.floor}"}
  - name: country_orders
    description: The orders again, read for one country after another.
    status: available
    parent: countries
    source: {path: examples/orders.csv}
    write: [overwrite]
    transforms:
      - {type: filter, where: "country == ${parent.code}"}
