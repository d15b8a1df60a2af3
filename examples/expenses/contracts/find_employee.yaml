tool: find_employee
description: An employee's id, by name
upstream:
  url: ${EXPENSES_URL:-http://127.0.0.1:9100}/find_employee
effect: read
