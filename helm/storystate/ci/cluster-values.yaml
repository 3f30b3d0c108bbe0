# A Redis Cluster and a bucket, so no volume. The Secret's redis-url is redis+cluster://HOST:PORT,HOST:PORT.
redis:
  requiredReplicas: 1
snapshots:
  url: s3://stories/live
  secret: bucket
  archiveSeconds: 2592000
worker:
  serviceAccountName: stories
networkPolicy:
  redis:
    to:
      - podSelector: {matchLabels: {app: redis-cluster}}
  bucket:
    to:
      - podSelector: {matchLabels: {app: seaweedfs}}
    ports: [8333]
