name: customers
description: The customer list, copied whole every hour.
schedule: "@hourly"
source: {connection: shop, path: customers.csv}
sink: {connection: warehouse, table: customers, write: overwrite}
