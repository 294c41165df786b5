# Prometheus alert rules for Mortise. The thresholds are a start: fit them to your jobs.
groups:
  - name: mortise
    rules:
      - alert: MortiseDown
        # `mortise` is the `job_name` of your scrape configuration.
        expr: up{job="mortise"} == 0 or absent(up{job="mortise"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Mortise cannot be scraped"
          description: "The process is down or hung, or the token is no longer valid. No other alert can fire meanwhile."

      - alert: MortiseDeadLetters
        expr: increase(mortise_dead_letters_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.job_name }} has new dead letters"
          description: "`mortise dead-letters` gives the causes."

      - alert: MortiseDiscardingRecords
        expr: >-
          (rate(mortise_dead_letters_total[5m]) + rate(mortise_late_records_total[5m]))
          / (rate(mortise_records_in_total[5m]) > 0) > 0.5
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Most records of job {{ $labels.job_name }} fail or are late"
          description: "Its output lacks them. See `mortise dead-letters`, and the disorder in `mortise status`."

      - alert: MortiseLagGrowing
        # The lowest lag in five minutes, so that a burst which is worked off does not count.
        expr: >-
          sum without (input, partition, topic) (min_over_time(mortise_partition_lag[5m]))
          > sum without (input, partition, topic) (min_over_time(mortise_partition_lag[5m] offset 5m)) > 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.job_name }} falls further behind its inputs"
          description: "It is paused or too slow. `mortise status` gives the cause, the hot keys and the bottleneck."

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
