description: Amap's web services (高德地图)
detect:
  - when: {body.status: "0", body.info: {matches: "DAILY|QUOTA_PLAN_RUN_OUT|SERVICE_EXPIRED"}}
    reason: quota_exhausted
  - when: {body.status: "0", body.info: {matches: "QPS|TOO_FREQUENT"}}
    reason: rate_limited
  - when: {body.status: "0", body.info: {matches: "^INVALID_USER|^USER_?KEY|PRIVILEGES"}}
    reason: auth
  - when: {body.status: "0", body.info: {matches: "PARAMS|ILLEGAL_REQUEST"}}
    reason: invalid_request
  - when: {body.status: "0", body.info: SERVER_IS_BUSY}
    reason: unavailable
  - when: {body.status: "0"}
    reason: tool_error
