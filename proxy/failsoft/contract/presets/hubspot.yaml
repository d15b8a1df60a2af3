description: HubSpot's API
detect:
  - when: {status: 429, body.policyName: DAILY}
    reason: quota_exhausted
  - when: {status: 207, body.numErrors: {gt: 0}}
    reason: partial
  - when: {status: [423, 477]}  # locked during a sync; moving between data centres
    reason: unavailable
