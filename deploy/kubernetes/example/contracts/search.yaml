tool: search
description: Find products by name
stakes: low
upstream:
  url: ${SHOP_URL:-http://shop:9000}/search
reply: {rows: body.items}
