# Prometheus rules for any deployment of Tailrace. A topic set is a `job`, in a `namespace` where there is one.
# `critical` is meant to page, and `warning` can wait for working hours. docs/monitoring.md has the runbook.
groups:
  - name: tailrace
    rules:
      # Any job that has shown Tailrace's metrics counts, whatever its name.
      - alert: TailraceWorkersDown
        expr: |
          max by (namespace, job) (up) == 0
          and on (namespace, job) last_over_time(tailrace_build_info[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker of {{ $labels.job }} answers.
          runbook: docs/monitoring.md#tailraceworkersdown

      # This cannot be told from scaling to zero, so it does not page.
      - alert: TailraceWorkersGone
        expr: |
          max by (namespace, job) (last_over_time(tailrace_build_info[6h]))
          unless on (namespace, job) up
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus finds no worker of {{ $labels.job }} to scrape.
          runbook: docs/monitoring.md#tailraceworkersgone

      - alert: TailraceWorkerStuck
        expr: |
          max by (namespace, job, instance) (
            tailrace_last_loop_timestamp_seconds and changes(tailrace_last_loop_timestamp_seconds[3m]) == 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The loop of worker {{ $labels.instance }} is stuck, and nothing has restarted it.
          runbook: docs/monitoring.md#tailraceworkerstuck

      - alert: TailraceWorkerRestarting
        expr: |
          max by (namespace, job, instance) (changes(process_start_time_seconds[30m])) > 3
          and on (namespace, job, instance) last_over_time(tailrace_build_info[30m])
        labels:
          severity: warning
        annotations:
          summary: Worker {{ $labels.instance }} has restarted {{ $value }} times in 30 minutes.
          runbook: docs/monitoring.md#tailraceworkerrestarting

      # Without Kafka the lag is unknown. Any other server matters only once a change waits for it.
      - alert: TailraceServerUnavailable
        expr: |
          max by (namespace, job, server) (tailrace_waiting{server="kafka"}) == 1
          or (
            max by (namespace, job, server) (tailrace_waiting) == 1
            unless on (namespace, job) sum by (namespace, job) (tailrace_lag_records) == 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Workers of {{ $labels.job }} keep failing to use their {{ $labels.server }} server.
          runbook: docs/monitoring.md#tailraceserverunavailable

      # The two minutes bridge the gap while a partition moves to another worker.
      - alert: TailraceTableBlocked
        expr: |
          max by (namespace, job, topic, table) (max_over_time(tailrace_table_blocked[2m])) == 1
          and on (namespace, job, topic) max_over_time(tailrace_lag_records[2m]) > 0
        for: 7m
        labels:
          severity: critical
        annotations:
          summary: Changes to {{ $labels.table }} wait behind a block or a bad record.
          runbook: docs/monitoring.md#tailracetableblocked

      - alert: TailraceIdleTableBlocked
        expr: |
          max by (namespace, job, topic, table) (max_over_time(tailrace_table_blocked[2m])) == 1
          unless on (namespace, job, topic) max_over_time(tailrace_lag_records[2m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The next change to {{ $labels.table }} will be blocked.
          runbook: docs/monitoring.md#tailraceidletableblocked

      # The wait lets a snapshot end, after which `prune` clears its mark.
      - alert: TailraceTableSuspect
        expr: max by (namespace, job, topic, table) (max_over_time(tailrace_table_suspect[2m])) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The table {{ $labels.table }} may have wrong rows.
          runbook: docs/monitoring.md#tailracetablesuspect

      # For the stalls that no other alert explains.
      - alert: TailracePartitionStalled
        expr: |
          count by (namespace, job, topic) (
            max_over_time(tailrace_lag_records[2m]) > 0
            unless on (namespace, job, topic, partition) changes(tailrace_last_commit_timestamp_seconds[5m]) > 0
            unless on (namespace, job, topic, partition) max_over_time(tailrace_partition_stopped[2m]) == 1
          )
          unless on (namespace, job) ALERTS{alertname="TailraceServerUnavailable", alertstate="firing"}
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A partition of {{ $labels.topic }} has records waiting, and does not move.
          runbook: docs/monitoring.md#tailracepartitionstalled

      # A backlog that shrinks, as after a first start or a pause, needs nobody.
      - alert: TailraceFallingBehind
        expr: |
          max by (namespace, job, topic) (
            tailrace_lag_seconds > 900
            and deriv(tailrace_lag_seconds[10m]) > 0
            and changes(tailrace_last_commit_timestamp_seconds[5m]) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Changes come into {{ $labels.topic }} faster than they are written.
          runbook: docs/monitoring.md#tailracefallingbehind

      # Half of the retention is used up, less than a day is left, and that is not improving. A pause is no excuse.
      - alert: TailraceRetentionNear
        expr: |
          min by (namespace, job, topic) (
            tailrace_retention_left_seconds < 86400
            and tailrace_retention_left_seconds <= tailrace_lag_seconds
            unless deriv(tailrace_retention_left_seconds[10m]) > 0
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Kafka may delete unapplied records of {{ $labels.topic }} in {{ $value | humanizeDuration }}.
          runbook: docs/monitoring.md#tailraceretentionnear

      # Without heartbeats a quiet source looks the same. A worker that waits for a server cannot tell either.
      - alert: TailraceSourceSilent
        expr: |
          time() - max by (namespace, job, connector) (
            tailrace_source_seen_timestamp_seconds and tailrace_source_heartbeats == 1
          ) > 600
          unless on (namespace, job) tailrace_waiting == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The newest change or heartbeat from the connector {{ $labels.connector }} is {{ $value | humanizeDuration }} old.
          runbook: docs/monitoring.md#tailracesourcesilent

      # The second half catches the letters that a worker stored before it was first scraped.
      - alert: TailraceDeadLetters
        expr: |
          max by (namespace, job, table) (
            increase(tailrace_dead_letters_total[1h]) > 0
            or (tailrace_dead_letters_total > 0 unless last_over_time(tailrace_dead_letters_total[1h] offset 1h))
          )
        labels:
          severity: warning
        annotations:
          summary: Records for {{ $labels.table }} have been set aside, so rows may be missing or stale.
          runbook: docs/monitoring.md#tailracedeadletters

      - alert: TailraceRebalancing
        expr: max by (namespace, job) (increase(tailrace_rebalances_total[10m])) > 4
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The group of {{ $labels.job }} has kept rebalancing for half an hour.
          runbook: docs/monitoring.md#tailracerebalancing
