description: PostgREST, and Supabase's data API
detect:
  - when: {status: 406, body.code: PGRST116, body.details: {matches: "\\b0 rows"}}
    reason: not_found
  - when: {status: 500, body.code: "57014"}  # the statement ran too long
    reason: timeout
  - when: {status: 404, body.code: ["42883", "42P01", PGRST202, PGRST205]}  # no such function or table
    reason: invalid_request
