description: DingTalk's server and robot APIs (钉钉)
detect:
  - when: {body.errcode: [130101, 410100, 90002, 90018]}
    reason: rate_limited
  - when: {body.errcode: [40001, 40014, 42001, 300001, 310000]}
    reason: auth
  - when: {body.errcode: -1}
    reason: unavailable
