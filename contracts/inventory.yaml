tool: inventory
description: Stock level by SKU
owner: supply-team
example: {query: {sku: AB-1234}}
upstream:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/stock
freshness: 15m                    # live data older than this is stale
max_age: 24h                      # nothing older is ever returned
reply: {as_of: body.updated_at}
breaker: {failures: 5, cooldown: 3s}
cache: {keep: 1h}
fallback: {tool: inventory_snapshot}
failures:
  default: {severity: disclose, do: [retry, cache, fallback], user_action: Verify stock before checkout.}
  invalid_request: {suggestion: "A SKU looks like AB-1234.", next: backtrack}
intents:
  checkout:                       # an old stock level is fine to browse by, but not to sell by
    when: {query.purpose: checkout}
    stakes: high
    max_age: 1m
    failures:
      default: {severity: fatal, do: [retry], user_action: The order was not placed. Try again in a few minutes.}
