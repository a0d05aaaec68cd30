name: customers
description: The customer list, copied whole every minute.
schedule: "* * * * *"
source: {connection: shop, path: customers.csv}
transforms:
  - {type: filter, where: 'country in ["DE", "FR", "PT"]'}
  - {type: set, columns: {region: '"EU"'}}
sink: {connection: warehouse, table: customers, write: overwrite}
