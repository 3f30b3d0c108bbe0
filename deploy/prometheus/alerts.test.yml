# For `promtool test rules`: a healthy deployment raises nothing, and a sick one raises every alert.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="storystate"}', values: 1+0x40}
      - {series: storystate_workers, values: 2+0x40}
      - {series: 'storystate_http_requests_total{route="/v1/keys", status="200"}', values: 0+100x40}
      - {series: 'storystate_http_requests_total{route="/v1/keys", status="503"}', values: 0+1x40}
      - {series: 'storystate_http_requests_total{route="/readyz", status="503"}', values: 0+100x40}
      - {series: storystate_queue_depth, values: 10+0x40}
      - {series: storystate_queue_capacity, values: 100+0x40}
      - {series: 'storystate_snapshot_failures_total{reason="io"}', values: 3+0x40}
      - {series: storystate_redis_memory_bytes, values: 90+0x40}
      - {series: storystate_redis_max_memory_bytes, values: 0+0x40}
      - {series: storystate_redis_durable, values: 1+0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - interval: 1m
    input_series:
      - {series: 'up{job="storystate"}', values: 0+0x40}
      - {series: storystate_workers, values: 0+0x40}
      - {series: 'storystate_http_requests_total{route="/v1/keys", status="503"}', values: 0+1x40}
      - {series: 'storystate_http_request_duration_seconds_bucket{route="/v1/c/preload", le="2.5"}', values: 0+1x40}
      - {series: 'storystate_http_request_duration_seconds_bucket{route="/v1/c/preload", le="+Inf"}', values: 0+1x40}
      - {series: storystate_queue_depth, values: 60+0x40}
      - {series: storystate_queue_capacity, values: 100+0x40}
      - {series: storystate_queue_oldest_age_seconds, values: 45+0x40}
      - {series: 'storystate_sandbox_kills_total{reason="cpu"}', values: 0+60x40}
      - {series: storystate_snapshot_lag_seconds, values: 0+60x40}
      - {series: 'storystate_snapshot_failures_total{reason="io"}', values: 0+1x40}
      - {series: storystate_redis_memory_bytes, values: 100+0x40}
      - {series: storystate_redis_max_memory_bytes, values: 100+0x40}
      - {series: storystate_redis_durable, values: 0+0x40}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 12}]
