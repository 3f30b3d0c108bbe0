# docs/operators/deployment.md explains this file.
name: storystate

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-storystate: &storystate
  <<: *confined
  build: ..
  tmpfs: [/tmp]
  networks: [default, storage]
  depends_on:
    redis:
      condition: service_healthy

x-settings: &settings
  STORYSTATE_REDIS_URL: redis://redis:6379
  STORYSTATE_ARCHIVE_SECONDS: ${STORYSTATE_ARCHIVE_SECONDS:-}
  STORYSTATE_MODEL_URL: ${STORYSTATE_MODEL_URL:-}
  STORYSTATE_MODEL_KEY: ${STORYSTATE_MODEL_KEY:-}
  STORYSTATE_MODEL: ${STORYSTATE_MODEL:-}
  STORYSTATE_CORS_ORIGINS: ${STORYSTATE_CORS_ORIGINS:-}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

services:
  api:
    <<: *storystate
    command: [api, --host, 0.0.0.0]
    environment:
      <<: *settings
      STORYSTATE_ADMIN_KEY: ${STORYSTATE_ADMIN_KEY:?Set STORYSTATE_ADMIN_KEY to a long random text}
    ports: ["${STORYSTATE_LISTEN:-127.0.0.1:8000}:8000"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *storystate
    command: [worker]
    scale: ${STORYSTATE_WORKERS:-2}
    environment:
      <<: *settings
      STORYSTATE_LIVENESS_FILE: /tmp/alive
    volumes: ["snapshots:/data"]
    # Time to finish the running jobs, and then to write the last snapshots.
    stop_grace_period: 50s
    healthcheck:
      test: [CMD-SHELL, "find /tmp/alive -newermt '30 seconds ago' | grep -q ."]
      interval: 10s
      start_period: 30s

  redis:
    <<: *confined
    image: redis:7.4
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    networks: [storage]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 120s

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [monitor_key]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/storystate.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/storystate.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/storystate.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

networks:
  storage:
    internal: true

secrets:
  monitor_key:
    environment: STORYSTATE_MONITOR_KEY

volumes:
  redis:
  snapshots:
  prometheus:
  grafana:
