# For `promtool test rules`. Each case lists every alert that fires, so a healthy job is seen to set off none.
rule_files: [../../docs/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a process goes down
    interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1x5 0x10 }
    promql_expr_test:
      - expr: &firing 'count by (alertname, job_name) (ALERTS{alertstate="firing"})'
        eval_time: 7m
        exp_samples: []
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="MortiseDown"}', value: 1 }

  - name: no process is scraped
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="MortiseDown"}', value: 1 }

  - name: records are discarded
    interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1x1700 }
      - { series: 'mortise_records_in_total{job_name="healthy"}', values: 0+100x60 }
      - { series: 'mortise_dead_letters_total{job_name="healthy"}', values: 3x60 }
      - { series: 'mortise_late_records_total{job_name="healthy"}', values: 0+1x60 }
      - { series: 'mortise_records_in_total{job_name="one-letter"}', values: 0+100x60 }
      - { series: 'mortise_dead_letters_total{job_name="one-letter"}', values: 0x10 1x50 }
      - { series: 'mortise_late_records_total{job_name="one-letter"}', values: 0x60 }
      - { series: 'mortise_records_in_total{job_name="all-fail"}', values: 0+100x60 }
      - { series: 'mortise_dead_letters_total{job_name="all-fail"}', values: 0+100x60 }
      - { series: 'mortise_late_records_total{job_name="all-fail"}', values: 0x60 }
      - { series: 'mortise_records_in_total{job_name="all-late"}', values: 0+100x60 }
      - { series: 'mortise_dead_letters_total{job_name="all-late"}', values: 0x60 }
      - { series: 'mortise_late_records_total{job_name="all-late"}', values: 0+100x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="MortiseDeadLetters",job_name="one-letter"}', value: 1 }
          - { labels: '{alertname="MortiseDeadLetters",job_name="all-fail"}', value: 1 }
          - { labels: '{alertname="MortiseDiscardingRecords",job_name="all-fail"}', value: 1 }
          - { labels: '{alertname="MortiseDiscardingRecords",job_name="all-late"}', value: 1 }
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="MortiseDeadLetters",job_name="all-fail"}', value: 1 }
          - { labels: '{alertname="MortiseDiscardingRecords",job_name="all-fail"}', value: 1 }
          - { labels: '{alertname="MortiseDiscardingRecords",job_name="all-late"}', value: 1 }

  - name: lag grows
    interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1x1700 }
      - { series: 'mortise_partition_lag{job_name="growing",input="in",partition="0"}', values: 0+500x60 }
      - { series: 'mortise_partition_lag{job_name="catching-up",input="in",partition="0"}', values: 90000-500x60 }
      - { series: 'mortise_partition_lag{job_name="level",input="in",partition="0"}', values: 5000x60 }
      - { series: 'mortise_partition_lag{job_name="burst",input="in",partition="0"}', values: 0x20 50000 20000 0x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="MortiseLagGrowing",job_name="growing"}', value: 1 }

  - name: commits fail or are slow
    interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1x1700 }
      - { series: 'mortise_commit_failures_total{job_name="stuttering"}', values: 0+1x30 }
      - { series: 'mortise_commit_failures_total{job_name="once"}', values: 0 1x30 }
      - { series: 'mortise_job_phase{job_name="waiting",phase="waiting"}', values: 1x30 }
      - { series: 'mortise_job_phase{job_name="once",phase="waiting"}', values: 0x30 }
      - { series: 'mortise_commits_total{job_name="slow"}', values: 0+6x30 }
      - { series: 'mortise_commit_seconds_total{job_name="slow"}', values: 0+60x30 }
      - { series: 'mortise_commits_total{job_name="once"}', values: 0+60x30 }
      - { series: 'mortise_commit_seconds_total{job_name="once"}', values: 0+3x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="MortiseCommitsFailing",job_name="stuttering"}', value: 1 }
          - { labels: '{alertname="MortiseCommitsFailing",job_name="waiting"}', value: 1 }
          - { labels: '{alertname="MortiseCommitsSlow",job_name="slow"}', value: 1 }

  - name: state grows
    interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1x1700 }
      - { series: 'mortise_state_bytes{job_name="growing"}', values: 100000000+100000x1700 }
      - { series: 'mortise_state_bytes{job_name="level"}', values: 900000000x1700 }
    promql_expr_test:
      - expr: *firing
        eval_time: 23h
        exp_samples: []
      - expr: *firing
        eval_time: 27h
        exp_samples:
          - { labels: '{alertname="MortiseStateGrowing",job_name="growing"}', value: 1 }

  - name: time is behind, and memory is high
    interval: 1m
    input_series:
      - { series: 'up{job="mortise"}', values: 1x1700 }
      - { series: 'mortise_watermark_delay_seconds{job_name="stuck"}', values: 0+60x40 }
      - { series: 'mortise_watermark_delay_seconds{job_name="current"}', values: 5x40 }
      - { series: 'mortise_job_version{job="mortise",instance="a"}', values: 1x40 }
      - { series: 'process_resident_memory_bytes{job="mortise",instance="a"}', values: 1000000000x15 5000000000x25 }
      - { series: 'process_resident_memory_bytes{job="other",instance="b"}', values: 5000000000x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="MortiseWatermarkDelayed",job_name="stuck"}', value: 1 }
          - { labels: '{alertname="MortiseMemoryHigh"}', value: 1 }
