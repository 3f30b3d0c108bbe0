apiVersion: v1
kind: Service
metadata:
  name: {{ include "storystate.name" . }}
  labels:
    {{- include "storystate.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "storystate.tierSelector" (list . "api") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# For Prometheus. With no worker alive the API is not ready, and that is when its metrics matter most.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "storystate.name" . }}-metrics
  labels:
    {{- include "storystate.labels" . | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  selector:
    {{- include "storystate.tierSelector" (list . "api") | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
