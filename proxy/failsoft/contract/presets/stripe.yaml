description: Stripe's API
detect:
  - when: {status: 402}  # a good request that failed, such as a declined card
    reason: tool_error
  - when: {status: 409, body.error.code: idempotency_key_in_use}  # the first request is still running
    reason: unavailable
  - when: {status: 429}  # also `lock_timeout`
    reason: rate_limited
  - when: {status: 424}  # a service that Stripe depends on failed
    reason: unavailable
  - when: {status: 400, body.error.code: resource_missing}
    reason: not_found
  - when: {status: 400, headers.stripe-should-retry: "true"}
    reason: unavailable
