# Prometheus alert rules for Mortise. The thresholds are a start: fit them to your jobs.
groups:
  - name: mortise
    rules:
      - alert: MortiseCommitsFailing
        expr: >-
          increase(mortise_commit_failures_total[10m]) >= 3
          or ignoring (phase) mortise_job_phase{phase=~"waiting|failed"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Job {{ $labels.job_name }} cannot commit"
          description: "Its output has stopped or stutters. `mortise status` gives the cause."

      - alert: MortiseCommitsSlow
        expr: rate(mortise_commit_seconds_total[5m]) / rate(mortise_commits_total[5m]) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A commit of job {{ $labels.job_name }} takes {{ $value | humanizeDuration }}"
          description: "Rows reach readers that much later. Check the brokers and the disk."

      - alert: MortiseStateGrowing
        # The lowest size in an hour, so that a window that fills and empties does not count.
        expr: >-
          min_over_time(mortise_state_bytes[1h]) > 1.5 * min_over_time(mortise_state_bytes[1h] offset 1d)
          and mortise_state_bytes > 1e8
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The state of job {{ $labels.job_name }} has grown by half in a day"
          description: "`mortise state` shows the largest names and keys. Look for state that no timer or TTL clears."

      - alert: MortiseWatermarkDelayed
        expr: mortise_watermark_delay_seconds > 600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Event time in job {{ $labels.job_name }} is {{ $value | humanizeDuration }} behind"
          description: "Timers and joins wait for it. `mortise status` names the partition that holds it back."

      - alert: MortiseMemoryHigh
        # Set this to about 80% of the memory that the process may use.
        expr: process_resident_memory_bytes > 4e9 and on (job, instance) mortise_job_version
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Mortise on {{ $labels.instance }} uses {{ $value | humanize }}B of memory"
          description: "Give it more, or lower the store's memory or the tenants' quotas."
