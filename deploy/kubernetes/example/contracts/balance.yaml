tool: balance
description: A customer's store credit
stakes: high
upstream:
  url: ${SHOP_URL:-http://shop:9000}/balance
failures:
  default: {severity: fatal, do: [retry], user_action: Your balance can't be read right now.}
