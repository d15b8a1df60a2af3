tool: inventory_snapshot
description: Stock levels as of last night
owner: supply-team
stakes: low
example: {query: {sku: AB-1234}}
upstream:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/snapshot
max_age: 24h
reply: {as_of: body.updated_at}
