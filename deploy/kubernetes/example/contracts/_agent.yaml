defaults:
  owner: shop-team
  upstream: {timeout: 2s}
  deadline: 8s
