# On top of compose.yaml: a Redis Cluster of your own, or any other Redis, in place of that file's.
x-elsewhere: &elsewhere
  STORYSTATE_REDIS_URL: ${STORYSTATE_REDIS_URL:?Set STORYSTATE_REDIS_URL, such as redis+cluster://HOST:PORT,HOST:PORT}
  STORYSTATE_REDIS_REPLICAS: ${STORYSTATE_REDIS_REPLICAS:-}

services:
  api:
    environment: *elsewhere
    depends_on: !reset {}
    networks: !override [default]
  worker:
    environment: *elsewhere
    depends_on: !reset {}
    networks: !override [default]
  redis: !reset null

networks:
  storage: !reset null

volumes:
  redis: !reset null
