description: OpenAI's API, and those that copy it
detect:
  - when: {status: 429, body.error.message: {matches: "^Request too large"}}  # no wait makes it fit
    reason: invalid_request
  - when: {body.error.code: [insufficient_quota, billing_hard_limit_reached, billing_not_active]}
    reason: quota_exhausted
  - when: {status: 200, body.object: response, body.status: incomplete}
    reason: partial
    detail: body.incomplete_details.reason
  - when: {status: 200, body.object: chat.completion, "body.choices[0].finish_reason": [length, content_filter]}
    reason: partial
