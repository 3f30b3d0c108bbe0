apiVersion: 1
providers:
  - name: storystate
    options:
      path: /etc/grafana/dashboards
