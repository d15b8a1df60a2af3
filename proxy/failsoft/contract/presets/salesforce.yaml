description: Salesforce's REST API
detect:
  - when: {status: 403, "body[0].errorCode": REQUEST_LIMIT_EXCEEDED, "body[0].message": {matches: "(?i)concurrent"}}
    reason: rate_limited
  - when: {status: 403, "body[0].errorCode": REQUEST_LIMIT_EXCEEDED}  # counted over 24 hours
    reason: quota_exhausted
  - when: {status: [400, 500], "body[0].errorCode": [UNABLE_TO_LOCK_ROW, SERVER_UNAVAILABLE]}
    reason: unavailable
  - when: {status: [400, 500], "body[0].errorCode": QUERY_TIMEOUT}
    reason: timeout
  - when: {status: 300}  # an external id matches several records
    reason: invalid_request
  - when: {status: 200, body.hasErrors: true}  # a batch
    reason: partial
  - when: {status: 200, body.totalSize: 0, body.done: true}
    reason: empty
