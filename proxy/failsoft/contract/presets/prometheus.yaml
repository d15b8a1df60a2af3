description: Prometheus's query API, and Thanos, Mimir and VictoriaMetrics
detect:
  - when: {status: 200, body.warnings: {exists: true}, "body.warnings[0]": {matches: "^(?!PromQL (info|warning))"}}
    reason: partial
    detail: body.warnings
  - when: {status: 200, body.isPartial: true}
    reason: partial
