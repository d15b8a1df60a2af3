tool: run_sql
description: One read-only SQL statement on the expenses database
upstream:
  url: ${EXPENSES_URL:-http://127.0.0.1:9100}/run_sql
effect: read                # it is a POST, but the tool opens the database read-only
request:
  schema: {type: object, required: [sql], properties: {sql: {type: string}}}
detect:                     # the tool answers a wrong query with a 500, which would pass for an outage
  - when: {status: 500, text: {matches: "no such (column|table)|syntax error"}}
    reason: invalid_request
failures:
  invalid_request:
    next: backtrack
    suggestion: "The table is expenses(employee_id, spent_on, cents). Filter spent_on by ISO dates."
