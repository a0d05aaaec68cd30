kind: sink-template
name: local
description: A SQLite database, with a table for each stream.
params:
  database: {default: shop, description: The name of the database in out/.}

sink:
  type: sqlite
  path: out/${param.database}.db
