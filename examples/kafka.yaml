# From the repository's root, with a broker running:
#   go run ./cmd/penstock run examples/kafka.yaml --param brokers=localhost:9092
name: orders-to-kafka
params:
  brokers: {type: string, default: "localhost:9092"}
  topic: {type: string, default: orders}

source:
  type: file
  path: examples/orders.csv
  read: incremental
  settle: 0s

sink:
  type: kafka
  brokers: ${param.brokers}
  topic: ${param.topic}
  key: [id]
  partitions: 3
