name: country-export
description: One country's orders, as a file for its team.
params:
  country: {required: true, values: [BR, DE, FR, GB, JP, PT], description: Whose orders to export.}
  least: {type: float, default: 0, description: The smallest amount to include.}
source: {connection: warehouse, table: orders}
transforms:
  - type: filter
    where: country == ${param.country} && amount >= ${param.least}
sink: {connection: lake, path: "export-${param.country}.csv", write: overwrite, allow_empty: true}
