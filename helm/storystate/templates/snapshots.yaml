{{- if not (or .Values.snapshots.url .Values.snapshots.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "storystate.name" . }}-snapshots
  labels:
    {{- include "storystate.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .Values.snapshots.accessMode }}]
  {{- with .Values.snapshots.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.snapshots.size }}
{{- end }}
