description: GitHub's REST and GraphQL APIs
detect:
  - when: {status: 200, headers.content-type: {matches: "vnd\\.github(\\.v3)?\\.raw"}}  # a file, whatever it holds
    reason: none
  - when: {status: [403, 429], body.message: {matches: "(?i)secondary rate limit|abuse detection"}}
    reason: rate_limited
  - when: {status: 409, body.message: {matches: "^Git Repository is empty"}}
    reason: not_found
  - when: {status: 200, headers.x-github-sso: {matches: "^partial-results"}}  # organizations behind SSO are left out
    reason: partial
  - when: {status: 200, body.truncated: true, body.files: {exists: true}}  # a gist with too many files
    reason: partial
  - when: {status: 200, body.total_count: 0, body.incomplete_results: {not: true}, body.state: {exists: false}}
    reason: empty
