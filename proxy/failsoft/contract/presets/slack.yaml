description: Slack's Web API, which answers nearly everything with 200
detect:
  - when: {body.ok: false, body.error: [ratelimited, rate_limited]}
    reason: rate_limited
  - when:
      body.ok: false
      body.error: [account_inactive, no_permission, not_allowed_token_type, ekm_access_denied, org_login_required,
                   team_access_not_granted, two_factor_setup_required, accesslimited]
    reason: auth
  - when: {body.ok: false, body.error: [fatal_error, internal_error]}  # part of the call may have worked
    reason: server_error
  - when: {body.ok: false, body.error: [service_unavailable, team_added_to_org]}
    reason: unavailable
  - when:
      body.ok: false
      body.error: [not_in_channel, is_archived, no_text, name_taken, too_many_attachments, request_timeout,
                   {matches: "^(already|cant|cannot)_"}]  # `request_timeout` means that the POST was cut short
    reason: invalid_request
  - when: {body.ok: false, body.error: message_limit_exceeded}
    reason: quota_exhausted
