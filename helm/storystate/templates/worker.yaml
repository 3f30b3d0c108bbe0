{{- $tier := list . "worker" }}
{{- $hasVolume := not .Values.snapshots.url -}}
{{ include "storystate.deploymentHead" $tier }}
    spec:
      {{- include "storystate.pod" $tier | nindent 6 }}
      # One drain for the running jobs, and one for the last snapshots.
      terminationGracePeriodSeconds: {{ mul .Values.drainSeconds 2 | add 10 }}
      {{- if and $hasVolume (eq .Values.snapshots.accessMode "ReadWriteOnce") }}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "storystate.tierSelector" $tier | nindent 18 }}
      {{- end }}
      containers:
        - name: worker
          {{- include "storystate.container" $tier | nindent 10 }}
          args: [worker]
          env:
            {{- include "storystate.env" . | nindent 12 }}
            - {name: STORYSTATE_SANDBOX_SLOTS, value: {{ quote .Values.worker.sandboxSlots }}}
            - {name: STORYSTATE_LIVENESS_FILE, value: /tmp/alive}
          # The file first appears once Redis has answered, so a rollout with a wrong URL stops here.
          startupProbe:
            exec: &alive
              command: [sh, -c, "find /tmp/alive -newermt '30 seconds ago' | grep -q ."]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            exec: *alive
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- include "storystate.mounts" . | nindent 12 }}
            {{- if $hasVolume }}
            - {name: snapshots, mountPath: /data}
            {{- end }}
      volumes:
        {{- include "storystate.volumes" . | nindent 8 }}
        {{- if $hasVolume }}
        - name: snapshots
          persistentVolumeClaim:
            claimName: {{ .Values.snapshots.existingClaim | default (printf "%s-snapshots" (include "storystate.name" .)) }}
        {{- end }}
