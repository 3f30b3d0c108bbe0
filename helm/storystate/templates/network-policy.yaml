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
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
    {{- end }}
    {{- with $policy.extraEgress }}
    {{- toYaml . | nindent 4 }}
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
