description: Amazon DynamoDB
detect:
  - when: {status: 200, body.UnprocessedKeys: {exists: true}, "length(body.UnprocessedKeys)": {gt: 0}}
    reason: partial
  - when: {status: 200, body.UnprocessedItems: {exists: true}, "length(body.UnprocessedItems)": {gt: 0}}
    reason: partial
  - when: {status: 400, body.__type: {matches: "UnrecognizedClient|IncompleteSignature|MissingAuthenticationToken"}}
    reason: auth
  - when: {status: 200, body.Count: 0, body.LastEvaluatedKey: {exists: false}}
    reason: empty
