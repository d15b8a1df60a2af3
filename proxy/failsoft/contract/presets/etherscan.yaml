description: Etherscan and the explorers that copy it
detect:
  - when: {body.status: "0", body.message: {matches: "^No \\w+ found"}}
    reason: empty
  - when: {body.status: "0", body.result: {matches: "(?i)daily"}}
    reason: quota_exhausted
    detail: body.result
  - when: {body.status: "0", body.result: {matches: "(?i)rate limit"}}
    reason: rate_limited
    detail: body.result
  - when: {body.status: "0", body.result: {matches: "(?i)api key"}}
    reason: auth
    detail: body.result
  - when: {body.status: "0", body.result: {matches: "^Error!"}}
    reason: invalid_request
    detail: body.result
  - when: {body.status: "0"}
    reason: tool_error
    detail: body.result
