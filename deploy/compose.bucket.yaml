# On top of compose.yaml: snapshots go to a bucket, and the workers share no volume.
services:
  worker:
    environment:
      STORYSTATE_SNAPSHOT_URL: ${STORYSTATE_SNAPSHOT_URL:?Set STORYSTATE_SNAPSHOT_URL, such as s3://BUCKET/PREFIX}
    # The store's own variables, such as AWS_ACCESS_KEY_ID. The API has no use for them.
    env_file: [{path: bucket.env, required: false}]
    volumes: !reset []

volumes:
  snapshots: !reset null
