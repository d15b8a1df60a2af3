# What holds for the whole agent.
defaults:                         # stands under each contract
  owner: shop-team
  upstream: {timeout: 2s}
  deadline: 8s
  retry: {attempts: 3, backoff: 50ms}

slo: {low: 0.95, normal: 0.97, high: 0.99}

budget: {calls_per_turn: 25, turns: 50}

escalation:
  url: ${SHOP_URL:-http://127.0.0.1:9000}/hand-offs
