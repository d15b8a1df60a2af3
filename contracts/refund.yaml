tool: refund
description: Refund an order
owner: payments-team
stakes: high
example: {method: POST, body: {order: A1, amount: 20}}
upstream:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/refunds
  timeout: 1s
effect: write                     # never resent once it may have arrived
failures:
  default: {severity: fatal, do: [retry, escalate], user_action: Check the order's refunds before asking for another.}
