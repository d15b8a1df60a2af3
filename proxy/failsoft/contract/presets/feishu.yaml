description: Feishu and Lark (飞书)
detect:
  - when: {body.code: 99991400}
    reason: rate_limited
  - when: {body.code: 99991403}
    reason: quota_exhausted
  - when: {body.code: [99991661, 99991663, 99991664, 99991668, 99991672, 99991677, 99991679]}
    reason: auth
  - when: {status: 200, body.code: {exists: true, not: 0}}
    reason: tool_error
