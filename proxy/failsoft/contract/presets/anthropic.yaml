description: Anthropic's API
detect:
  - when: {status: 400, body.error.message: {matches: "credit balance is too low|API usage limits"}}
    reason: quota_exhausted
  - when: {body.type: error, body.error.type: billing_error}
    reason: quota_exhausted
  - when: {body.type: error, body.error.type: overloaded_error}
    reason: unavailable
  - when: {status: 200, body.type: message, body.stop_reason: [max_tokens, model_context_window_exceeded]}
    reason: partial
