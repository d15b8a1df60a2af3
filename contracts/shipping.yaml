tool: shipping
description: Parcel tracking, as an MCP server
protocol: mcp                     # agents connect to /mcp/shipping
example: {name: track_parcel, body: {order: A1}}
upstream:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/mcp
tools:                            # a tool that is not named here is a write
  track_parcel:
    effect: read
    max_age: 6h
    failures:
      default: {severity: disclose, do: [retry, cache], user_action: The parcel may have moved on since.}
