# Alert rules for gpufs's metrics. Name this file under rule_files in prometheus.yml, and change the
# times to suit your lab.
groups:
  - name: gpufs
    rules:
      # Draining the GPU with a reason ends the alert.
      - alert: GpufsGpuFailed
        expr: gpufs_gpu_state{state=~"failed|missing"} == 1 unless on (instance, gpu) gpufs_gpu_info{drain_reason!=""}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is in the state {{ $labels.state }}"

      # Filler is in nobody's way, and a maintenance window is meant to be idle.
      - alert: GpufsIdleHolder
        expr: >-
          gpufs_gpu_idle_seconds + on (instance, gpu) group_right () 0 * gpufs_gpu_user_slots > 2 * 3600
          unless on (instance, gpu) (gpufs_gpu_maintenance == 1 or gpufs_gpu_filler_slots == gpufs_gpu_slots_used)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.user }} holds GPU {{ $labels.gpu }} of {{ $labels.instance }}, which has done no work for {{ $value | humanizeDuration }}"

      # The end of a long sweep is meant to wait, so this is only for a user who holds nothing.
      - alert: GpufsLongWait
        expr: gpufs_user_longest_wait_seconds > 12 * 3600 unless on (instance, uid) gpufs_gpu_user_slots
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.user }} has no GPU of {{ $labels.instance }}, and has waited for {{ $value | humanizeDuration }}"
