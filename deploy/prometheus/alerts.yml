groups:
  - name: storystate
    rules:
      - alert: StoryStateDown
        expr: up{job="storystate"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: StoryState cannot be scraped.
          description: The API or Redis is down, or the monitor key was revoked. Try /healthz, then /readyz.

      - alert: StoryStateNoWorkers
        expr: storystate_workers == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No worker is taking jobs.
          description: Writes are refused with 503. Read the workers' logs.

      - alert: StoryStateErrors
        expr: >-
          sum by (job) (rate(storystate_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
          / sum by (job) (rate(storystate_http_requests_total{route=~"/v1/.*"}[5m])) > 0.02
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: More than 2% of requests fail.
          description: Each 5xx has a log line with its route and trace id. A model provider's failures count too.

      - alert: StoryStateSlowPreloads
        expr: >-
          histogram_quantile(0.99, sum by (job, le)
          (rate(storystate_http_request_duration_seconds_bucket{route=~".*/preload"}[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One preload in a hundred takes over a second.
          description: Look at the queue's age, the workers' CPU and the latency of Redis's disk.

      - alert: StoryStateQueueFilling
        expr: storystate_queue_depth / storystate_queue_capacity > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The queue is more than half full.
          description: A full queue refuses work. Add workers, or find the tenant in /v1/ops/summary.

      - alert: StoryStateQueueStalled
        expr: storystate_queue_oldest_age_seconds > 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: There is always a job that is over 30 seconds old.
          description: Workers are short of CPU, or agents are waiting on a slow model provider.

      - alert: StoryStateSandboxKills
        expr: sum by (job, reason) (rate(storystate_sandbox_kills_total[10m])) > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Custom agents keep being killed ({{ $labels.reason }}).
          description: An agent is broken, or someone is testing the limits. Traces name the tenant.

      - alert: StoryStateSnapshotsLate
        expr: storystate_snapshot_lag_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Snapshots are more than five minutes behind.
          description: Redis has the data, but the backup is ageing. Check the workers' volume or the bucket.

      - alert: StoryStateSnapshotsFailing
        expr: increase(storystate_snapshot_failures_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Snapshots are failing ({{ $labels.reason }}).
          description: The workers' logs name the cause. docs/operators/backups.md has the remedies.

      - alert: StoryStateWakesFailing
        expr: increase(storystate_archive_failures_total{step="wake"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Archived conversations cannot be brought back ({{ $labels.reason }}).
          description: Their requests get a 503. The workers' logs name the store's error, or the damaged file.

      - alert: StoryStateWakesSlow
        expr: >-
          histogram_quantile(0.9, sum by (job, le) (rate(storystate_wake_duration_seconds_bucket[10m]))) > 2.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One wake-up in ten takes over 2.5 seconds.
          description: Players wait that long when they return. Look at the store's latency and the workers' CPU.

      - alert: StoryStateArchivingFailing
        expr: increase(storystate_archive_failures_total{step="archive"}[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Idle conversations cannot be archived ({{ $labels.reason }}).
          description: They stay in Redis, which will fill. The workers' logs name the cause.

      - alert: StoryStateRedisFilling
        expr: storystate_redis_node_memory_bytes / (storystate_redis_node_max_memory_bytes > 0) > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Redis at {{ $labels.node }} has used 80% of its maxmemory.
          description: A full Redis refuses writes. Give it more, archive idle conversations, or add a primary to the cluster.

      - alert: StoryStateRedisFull
        expr: max_over_time(storystate_redis_node_memory_bytes[2m]) / (storystate_redis_node_max_memory_bytes > 0) >= 0.99
        labels:
          severity: critical
        annotations:
          summary: Redis at {{ $labels.node }} is full.
          description: >-
            Writes get a 503, and the API is not ready. Raise maxmemory, or reach an API process directly to delete
            data and lower limits, as docs/operators/memory.md shows.

      - alert: StoryStateRedisNotDurable
        expr: storystate_redis_node_durable == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Redis at {{ $labels.node }} keeps no append-only file.
          description: A restart would lose acknowledged writes. Set appendonly yes and appendfsync always.

      - alert: StoryStateRedisMayEvict
        expr: storystate_redis_node_evicts == 1
        labels:
          severity: warning
        annotations:
          summary: Redis at {{ $labels.node }} has an eviction policy.
          description: When full it drops data, and a retried write may apply twice. Set maxmemory-policy noeviction.

      - alert: StoryStateRedisEvicting
        expr: increase(storystate_redis_node_evicted_keys_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Redis at {{ $labels.node }} is dropping keys.
          description: Set maxmemory-policy noeviction. If the policy was one of allkeys, restore from the snapshots.

      - alert: StoryStateRedisShortOfReplicas
        expr: storystate_redis_node_replicas < ignoring (node) group_left storystate_redis_required_replicas
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Redis at {{ $labels.node }} has fewer replicas than a write needs.
          description: It acknowledges no write. Bring a replica back, or lower STORYSTATE_REDIS_REPLICAS.

      - alert: StoryStateRedisUneven
        expr: >-
          rate(storystate_redis_node_commands_total[15m]) > 1000
          and rate(storystate_redis_node_commands_total[15m]) > ignoring (node) group_left
          1.75 * avg without (node) (rate(storystate_redis_node_commands_total[15m]))
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Redis at {{ $labels.node }} does far more than its share of the work.
          description: Compare the primaries' partitions, and move slots. One very busy conversation also stays on one primary.

      - alert: StoryStateRedisUnwatched
        expr: storystate_redis_node_reporting == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Redis at {{ $labels.node }} does not answer INFO.
          description: No alert about its memory, eviction or durability can fire. Allow INFO, or watch it another way.
