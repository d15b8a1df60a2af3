description: ClickHouse's HTTP interface, where a query can fail after its first rows were sent
detect:
  - when: {status: 200, text: {matches: "\\n__exception__\\r?\\n|\\nCode: \\d+\\. DB::Exception: "}}
    reason: partial
  - when: {headers.x-clickhouse-exception-code: "159"}
    reason: timeout
  - when: {headers.x-clickhouse-exception-code: "202"}  # too many queries at once
    reason: rate_limited
  - when: {headers.x-clickhouse-exception-code: ["46", "47", "60", "62"]}  # an unknown name, or bad syntax
    reason: invalid_request
