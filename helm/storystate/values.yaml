image:
  # Build it from the Dockerfile, and push it to a registry of your own.
  repository: storystate
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The Secret has the keys redis-url, admin-key and, if there is one, model-key.
secret:
  name: storystate
  # Make it from the three values below. They are then kept in Helm's release too.
  create: false
  redisUrl: ""
  adminKey: ""
  modelKey: ""

redis:
  # A Secret to mount at /etc/storystate/redis, for a URL that ends in ?ssl_ca_certs=/etc/storystate/redis/ca.crt
  tlsSecret: ""
  # With Sentinel or a cluster: how many replicas must have a write before it is acknowledged.
  requiredReplicas: 0

model:
  url: ""
  name: ""

# How long a stopping pod may take to finish its work. The grace periods follow from it.
drainSeconds: 20

# More variables for both tiers, such as STORYSTATE_CORS_ORIGINS or OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
envFrom: []

api:
  replicas: 2
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""

worker:
  replicas: 2
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}
  # Each sandbox may take a tenant's memory_bytes, 64 MiB by default, so raise this and the memory limit together.
  sandboxSlots: 16
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 3Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  # Such as gvisor, for a second wall around the sandboxes.
  runtimeClassName: ""
  # An account of your own, for a bucket that is reached with a cloud identity instead of a key.
  serviceAccountName: ""

snapshots:
  # A bucket, such as s3://BUCKET/PREFIX. With one there is no volume.
  url: ""
  # A Secret whose keys become the workers' variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secret: ""
  # A conversation that is idle for this long leaves Redis. With 0 none does.
  archiveSeconds: 0
  # Without a bucket, one volume for all workers. It is kept when the release is uninstalled.
  existingClaim: ""
  storageClass: ""
  size: 20Gi
  # With ReadWriteOnce, all workers are placed on one node.
  accessMode: ReadWriteMany

service:
  type: ClusterIP
  port: 8000

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the API. Add your ingress controller's and Prometheus's namespaces. Nothing may reach a worker.
  apiFrom:
    - podSelector: {}
  # Redis: every node of a cluster, replicas too, or the servers and their sentinels.
  # With no `to`, these ports are open to any address.
  redis:
    to: []
    ports: [6379, 6380, 26379]
  # The bucket, which only workers reach. With no `to`, these ports are open to public addresses.
  bucket:
    to: []
    ports: [443]
  # HTTPS to public addresses, for model providers.
  publicHttps: true
  # Further egress rules, for a provider or an OTLP collector inside the cluster.
  extraEgress: []
