# For `promtool test rules`: a healthy deployment raises nothing, and sick ones raise every alert.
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
      - {series: 'storystate_archive_failures_total{step="wake", reason="store"}', values: 2+0x40}
      # One failure, which the next try mends.
      - {series: 'storystate_archive_failures_total{step="archive", reason="store"}', values: 0+0x24 1+0x16}
      - {series: 'storystate_wake_duration_seconds_bucket{le="0.25"}', values: 0+19x40}
      - {series: 'storystate_wake_duration_seconds_bucket{le="5.0"}', values: 0+20x40}
      - {series: 'storystate_wake_duration_seconds_bucket{le="+Inf"}', values: 0+20x40}
      - {series: storystate_redis_required_replicas, values: 1+0x40}
      - {series: 'storystate_redis_node_reporting{node="a"}', values: 1+0x40}
      - {series: 'storystate_redis_node_memory_bytes{node="a"}', values: 90+0x40}
      - {series: 'storystate_redis_node_max_memory_bytes{node="a"}', values: 0+0x40}
      - {series: 'storystate_redis_node_durable{node="a"}', values: 1+0x40}
      - {series: 'storystate_redis_node_replicas{node="a"}', values: 1+0x40}
      - {series: 'storystate_redis_node_evicts{node="a"}', values: 0+0x40}
      - {series: 'storystate_redis_node_evicted_keys_total{node="a"}', values: 7+0x40}
      - {series: 'storystate_redis_node_commands_total{node="a"}', values: 0+900000x40}
      - {series: 'storystate_redis_node_commands_total{node="b"}', values: 0+600000x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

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
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 9}]

  # A store that is slow, and often fails.
  - interval: 1m
    input_series:
      - {series: 'storystate_archive_failures_total{step="wake", reason="store"}', values: 0+1x40}
      - {series: 'storystate_archive_failures_total{step="wake", reason="damaged"}', values: 0+0x40}
      - {series: 'storystate_archive_failures_total{step="archive", reason="store"}', values: 0+1x40}
      - {series: 'storystate_wake_duration_seconds_bucket{le="2.5"}', values: 0+0x40}
      - {series: 'storystate_wake_duration_seconds_bucket{le="5.0"}', values: 0+1x40}
      - {series: 'storystate_wake_duration_seconds_bucket{le="+Inf"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="StoryStateWakesFailing", reason="store"}', value: 1}]
      - expr: count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="StoryStateWakesFailing", reason="store"}', value: 1}
          - {labels: '{alertname="StoryStateArchivingFailing", reason="store"}', value: 1}
          - {labels: '{alertname="StoryStateWakesSlow"}', value: 1}

  # In a cluster, each alert names the node that is at fault, and no other.
  - interval: 1m
    input_series:
      - {series: storystate_redis_required_replicas, values: 1+0x50}
      - {series: 'storystate_redis_node_reporting{node="mute"}', values: 0+0x50}
      - {series: 'storystate_redis_node_memory_bytes{node="well"}', values: 10+0x50}
      - {series: 'storystate_redis_node_memory_bytes{node="sick"}', values: 100+0x50}
      - {series: 'storystate_redis_node_max_memory_bytes{node="well"}', values: 100+0x50}
      - {series: 'storystate_redis_node_max_memory_bytes{node="sick"}', values: 100+0x50}
      - {series: 'storystate_redis_node_durable{node="sick"}', values: 0+0x50}
      - {series: 'storystate_redis_node_replicas{node="well"}', values: 1+0x50}
      - {series: 'storystate_redis_node_replicas{node="sick"}', values: 0+0x50}
      - {series: 'storystate_redis_node_evicts{node="sick"}', values: 1+0x50}
      - {series: 'storystate_redis_node_evicted_keys_total{node="sick"}', values: 0+1x50}
      - {series: 'storystate_redis_node_commands_total{node="well"}', values: 0+70000x50}
      - {series: 'storystate_redis_node_commands_total{node="sick"}', values: 0+900000x50}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="StoryStateRedisFilling", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisFull", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisNotDurable", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisMayEvict", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisEvicting", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisShortOfReplicas", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisUneven", node="sick"}', value: 1}
          - {labels: '{alertname="StoryStateRedisUnwatched", node="mute"}', value: 1}
