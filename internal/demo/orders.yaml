name: orders
description: Paid orders from the web shop, kept in step in the warehouse and the lake.
source: {connection: shop, path: orders.jsonl, read: incremental}
transforms:
  - {type: filter, where: status == "paid"}
  - {type: check, id: positive, that: amount > 0, message: the amount is not positive}
sinks:
  - {id: warehouse, connection: warehouse, table: orders, write: upsert, key: [id]}
  - {id: lake, connection: lake, path: orders.csv}
dlq: {max: 1000}
