{{- $tier := list . "api" -}}
{{ include "storystate.deploymentHead" $tier }}
    spec:
      {{- include "storystate.pod" $tier | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 15 }}
      containers:
        - name: api
          {{- include "storystate.container" $tier | nindent 10 }}
          args: [api, --host, 0.0.0.0]
          ports:
            - {name: http, containerPort: 8000}
          env:
            {{- include "storystate.env" . | nindent 12 }}
            - name: STORYSTATE_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secret.name }}, key: admin-key}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              # Requests keep arriving until every proxy has heard that the pod is going.
              exec: {command: [sleep, "5"]}
          volumeMounts:
            {{- include "storystate.mounts" . | nindent 12 }}
      volumes:
        {{- include "storystate.volumes" . | nindent 8 }}
