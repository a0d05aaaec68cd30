connections:
  shop:
    type: file
    description: The web shop's exports
    root: shop
    mask: {"*email*": partial}
  warehouse:
    type: sqlite
    description: The analysts' database
    path: warehouse.db
    access: read-write
  lake:
    type: file
    description: Files for other teams
    root: lake
    access: read-write
