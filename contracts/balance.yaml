tool: balance
description: A customer's store credit
owner: payments-team
stakes: high
example: {query: {customer: "42"}}
upstream:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/balance
failures:
  default:                        # a wrong balance is worse than none
    severity: fatal
    do: [retry]
    user_action: Your balance can't be read right now. It has not changed.
