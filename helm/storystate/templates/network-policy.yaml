{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "storystate.name" . }}
  labels:
    {{- include "storystate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "storystate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - ports:
        {{- range required "Set networkPolicy.redis.ports." ($policy.redis.ports | default nil) }}
        - port: {{ . }}
        {{- end }}
      {{- with $policy.redis.to }}
      to: {{ toJson . }}
      {{- end }}
    {{- if $policy.publicHttps }}
    - ports:
        - port: 443
      to:
        {{- include "storystate.publicAddresses" . | nindent 8 }}
    {{- end }}
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- if .Values.snapshots.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "storystate.name" . }}-bucket
  labels:
    {{- include "storystate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "storystate.tierSelector" (list . "worker") | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - ports:
        {{- range required "Set networkPolicy.bucket.ports." ($policy.bucket.ports | default nil) }}
        - port: {{ . }}
        {{- end }}
      to:
        {{- if $policy.bucket.to }}
        {{- toYaml $policy.bucket.to | nindent 8 }}
        {{- else }}
        {{- include "storystate.publicAddresses" . | nindent 8 }}
        {{- end }}
{{- end }}
{{- /* A rule with an empty `from` would let everyone in. */}}
{{- with $policy.apiFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "storystate.name" $ }}-api
  labels:
    {{- include "storystate.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "storystate.tierSelector" (list $ "api") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson . }}
      ports:
        - port: http
{{- end }}
{{- end }}
