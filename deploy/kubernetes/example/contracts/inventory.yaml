tool: inventory
description: Stock level by SKU
upstream:
  url: ${SHOP_URL:-http://shop:9000}/stock
max_age: 1h
reply: {as_of: body.updated_at}
failures:
  default: {severity: disclose, do: [retry, cache], user_action: Verify stock before checkout.}
