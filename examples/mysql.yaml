# From the repository's root, with a server whose binary log is on. doctor says what else it needs:
#   MYSQL_URL=mysql://user:password@localhost/shop go run ./cmd/penstock doctor examples/mysql.yaml
#   MYSQL_URL=mysql://user:password@localhost/shop go run ./cmd/penstock run examples/mysql.yaml --follow
name: shop-copy

source:
  type: mysql
  url: ${env:MYSQL_URL}
  tables: ["*"]
  read: cdc

sink:
  type: sqlite
  path: shop-copy.db
