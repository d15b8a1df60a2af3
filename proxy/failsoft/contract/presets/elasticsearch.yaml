description: Elasticsearch and OpenSearch
detect:
  - when: {status: 200, body._shards.failed: {gt: 0}, body.result: {exists: false}}  # a write counts replicas here
    reason: partial
    detail: body._shards.failures[0].reason.reason
  - when: {status: 200, body.timed_out: true, body.took: {exists: true}}
    reason: partial
  - when: {status: 200, body.is_partial: true}  # async search, ES|QL
    reason: partial
  - when: {status: 200, body._clusters.skipped: {gt: 0}}
    reason: partial
  - when: {status: 200, body.errors: true}  # some items of a bulk request failed
    reason: partial
    detail: body.items[].*[].error.reason | [0]
  - when: {status: [403, 429], body.error.type: cluster_block_exception}  # usually a full disk
    reason: unavailable
  - when: {status: 200, body.hits.total.value: 0, body.aggregations: {exists: false}, body.suggest: {exists: false}}
    reason: empty
