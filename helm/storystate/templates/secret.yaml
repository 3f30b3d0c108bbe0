{{- if .Values.secret.create }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote .Values.secret.name }}
  labels:
    {{- include "storystate.labels" . | nindent 4 }}
stringData:
  redis-url: {{ required "Set secret.redisUrl." .Values.secret.redisUrl | quote }}
  admin-key: {{ required "Set secret.adminKey." .Values.secret.adminKey | quote }}
  model-key: {{ quote .Values.secret.modelKey }}
{{- else if or .Values.secret.redisUrl .Values.secret.adminKey .Values.secret.modelKey }}
{{- fail "Set secret.create=true to use secret.redisUrl, secret.adminKey and secret.modelKey." }}
{{- end }}
