description: Google's APIs, among them Maps, Drive, Calendar, BigQuery and Gemini
detect:
  - when: {status: 200, body.status: OVER_QUERY_LIMIT}
    reason: rate_limited
  - when: {status: 200, body.status: OVER_DAILY_LIMIT}
    reason: quota_exhausted
  - when: {status: 200, body.status: REQUEST_DENIED}
    reason: auth
  - when: {status: 200, body.status: [INVALID_REQUEST, {matches: "^MAX_\\w+_EXCEEDED$"}]}
    reason: invalid_request
  - when: {status: 200, body.status: NOT_FOUND}
    reason: not_found
  - when: {status: 200, body.status: UNKNOWN_ERROR}
    reason: server_error
  - when: {status: 200, body.status: ZERO_RESULTS}
    reason: empty
  - when: {status: 200, body.jobComplete: false}  # BigQuery's rows are not there yet
    reason: partial
  - when: {status: 200, body.promptFeedback.blockReason: {exists: true}}
    reason: invalid_request
    detail: body.promptFeedback.blockReason
  - when: {status: 200, body.candidates: {exists: true}, "body.candidates[0].finishReason": [MAX_TOKENS, SAFETY]}
    reason: partial
  - when: {status: 403, "body.error.errors[0].reason": [dailyLimitExceeded, quotaExceeded, storageQuotaExceeded]}
    reason: quota_exhausted
