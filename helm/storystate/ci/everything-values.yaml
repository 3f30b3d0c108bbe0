# Turns on what the defaults leave off, so that deploy/validate renders every template.
image:
  pullSecrets: [{name: registry}]
secret:
  create: true
  redisUrl: rediss+sentinel://:password@sentinel-0:26379,sentinel-1:26379/story?ssl_ca_certs=/etc/storystate/redis/ca.crt
  adminKey: example-admin-key
  modelKey: example-model-key
redis:
  tlsSecret: redis-tls
model:
  url: https://models.example.com/v1
  name: example
env:
  STORYSTATE_SEARCH_CACHE_BYTES: 536870912
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
envFrom:
  - secretRef: {name: otlp-headers}
api:
  autoscaling: {enabled: true}
  podAnnotations: {example.com/team: stories}
worker:
  autoscaling: {enabled: true}
  runtimeClassName: gvisor
  nodeSelector: {pool: sandboxes}
  tolerations: [{key: sandboxes, operator: Exists}]
snapshots:
  storageClass: standard
  accessMode: ReadWriteOnce
ingress:
  enabled: true
  className: nginx
  host: stories.example.com
  tlsSecret: stories-tls
  annotations: {nginx.ingress.kubernetes.io/proxy-body-size: 64m}
networkPolicy:
  redis:
    to:
      - podSelector: {matchLabels: {app: redis}}
  extraEgress:
    - ports: [{port: 4318}]
