tool: search
description: Find products by name
stakes: low
example: {query: {q: lamp}}
upstream:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/search
request:
  schema: {type: object, required: [q], properties: {q: {type: string, minLength: 2}}}
reply: {rows: body.items, untrusted: true}    # sellers write these titles
failures:
  default: {severity: disclose, do: [retry, cache], user_action: New products may be missing.}
