description: Alpha Vantage, which answers everything with 200
detect:
  - when: {body.Note: {exists: true}}
    reason: rate_limited
    detail: body.Note
  - when: {body.Information: {matches: "(?i)per (second|minute)"}}
    reason: rate_limited
    detail: body.Information
  - when: {body.Information: {matches: "(?i)per day|premium"}}
    reason: quota_exhausted
    detail: body.Information
  - when: {body.Information: {matches: "(?i)api ?key"}}
    reason: auth
    detail: body.Information
