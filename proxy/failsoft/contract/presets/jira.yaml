description: Jira and Confluence
detect:
  - when:  # a bad token is treated as anonymous, who sees no issues
      headers.x-seraph-loginreason: {matches: "AUTHENTICATED_FAILED|AUTHENTICATION_DENIED|AUTHORISATION_FAILED"}
    reason: auth
  - when: {status: 200, body.issues: {exists: true}, body.total: 0}
    reason: empty
