global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One target, however many replicas there are: each of them reports the whole deployment.
  - job_name: storystate
    authorization:
      credentials_file: /run/secrets/monitor_key
    static_configs:
      - targets: ["api:8000"]
