{{/* Short enough for the longest suffix, -snapshots. */}}
{{- define "storystate.name" -}}
{{- contains "storystate" .Release.Name | ternary .Release.Name (printf "%s-storystate" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "storystate.selector" -}}
app.kubernetes.io/name: storystate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "storystate.labels" -}}
{{ include "storystate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The `to` of a rule for the internet. */}}
{{- define "storystate.publicAddresses" -}}
- ipBlock:
    cidr: 0.0.0.0/0
    except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
- ipBlock:
    cidr: 2000::/3
{{- end }}

{{/* The rest take (list $ "api") or (list $ "worker"). */}}

{{- define "storystate.tierSelector" -}}
{{ include "storystate.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* A Deployment, as far as its pods' spec. */}}
{{- define "storystate.deploymentHead" -}}
{{- $root := first . }}
{{- $tier := get $root.Values (last .) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "storystate.name" $root }}-{{ last . }}
  labels:
    {{- include "storystate.labels" $root | nindent 4 }}
spec:
  {{- if not $tier.autoscaling.enabled }}
  replicas: {{ $tier.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "storystate.tierSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "storystate.labels" $root | nindent 8 }}
        app.kubernetes.io/component: {{ last . }}
      annotations:
        checksum/secret: {{ toJson $root.Values.secret | sha256sum | quote }}
        {{- with $tier.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}

{{- define "storystate.pod" -}}
{{- $root := first . }}
{{- $tier := get $root.Values (last .) -}}
automountServiceAccountToken: false
# A Service named storystate would otherwise add variables that look like settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "storystate.tierSelector" . | nindent 8 }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with $tier.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $tier.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with $tier.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- with $tier.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- end }}

{{- define "storystate.container" -}}
{{- $root := first . -}}
image: "{{ $root.Values.image.repository }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}"
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources: {{ toJson (get $root.Values (last .)).resources }}
{{- $sources := $root.Values.envFrom | default list }}
{{- if and (eq (last .) "worker") $root.Values.snapshots.secret }}
{{- $sources = append $sources (dict "secretRef" (dict "name" $root.Values.snapshots.secret)) }}
{{- end }}
{{- with $sources }}
envFrom: {{ toJson . }}
{{- end }}
{{- end }}

{{/* These take $, and give list items that a tier adds to. */}}

{{- define "storystate.env" -}}
- name: STORYSTATE_REDIS_URL
  valueFrom:
    secretKeyRef: {name: {{ quote .Values.secret.name }}, key: redis-url}
- name: STORYSTATE_MODEL_KEY
  valueFrom:
    secretKeyRef: {name: {{ quote .Values.secret.name }}, key: model-key, optional: true}
{{- $chosen := dict "STORYSTATE_MODEL_URL" .Values.model.url "STORYSTATE_MODEL" .Values.model.name "STORYSTATE_DRAIN_SECONDS" .Values.drainSeconds }}
{{- range $name, $value := dict "REDIS_REPLICAS" .Values.redis.requiredReplicas "SNAPSHOT_URL" .Values.snapshots.url "ARCHIVE_SECONDS" .Values.snapshots.archiveSeconds }}
{{- if $value }}
{{- $_ := set $chosen (print "STORYSTATE_" $name) $value }}
{{- end }}
{{- end }}
{{- range $name, $value := merge (deepCopy .Values.env) $chosen }}
- name: {{ $name }}
  {{- /* Quoted as it is, a large number would get an exponent. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- end }}

{{- define "storystate.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.redis.tlsSecret }}
- {name: redis-tls, mountPath: /etc/storystate/redis, readOnly: true}
{{- end }}
{{- end }}

{{- define "storystate.volumes" -}}
- name: tmp
  emptyDir: {sizeLimit: 1Gi}
{{- with .Values.redis.tlsSecret }}
- name: redis-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end }}
