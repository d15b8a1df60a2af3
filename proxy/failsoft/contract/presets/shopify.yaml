description: Shopify's Admin and Storefront APIs
detect:
  - when: {status: 200, body.errors: {exists: true}, "body.errors[0].extensions.code": THROTTLED}
    reason: rate_limited
  - when: {status: 200, body.errors: {exists: true}, "body.errors[0].extensions.code": MAX_COST_EXCEEDED}
    reason: invalid_request
  - when:  # a mutation that was turned down; the test on the text spares other replies from being parsed
      status: 200
      text: {matches: 'serErrors" ?: ?\[\s*\{'}
      "body.data.*.userErrors[] | [0]": {exists: true}
    reason: invalid_request
    detail: body.data.*.userErrors[]
  - when: {status: 430}
    reason: rate_limited
  - when: {status: 423}  # the shop is locked
    reason: auth
