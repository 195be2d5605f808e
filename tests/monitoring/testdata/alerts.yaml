# For `promtool test rules`. A sample is a minute. Each case lists every alert that has fired up to some time, so one
# that fires early, or beside the right one, fails it.
rule_files: [../../../deploy/helm/tailrace/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: an idle topic with a short retention is no trouble
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="w"}', values: 1x60}
      - {series: 'tailrace_build_info{job="a", instance="w"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="a", instance="w"}', values: 5x60}
      - {series: 'tailrace_last_loop_timestamp_seconds{job="a", instance="w"}', values: 0+60x60}
      - {series: 'tailrace_waiting{job="a", instance="w", server="kafka"}', values: 0x60}
      - {series: 'tailrace_table_blocked{job="a", topic="t", table="x"}', values: 0x60}
      - {series: 'tailrace_dead_letters_total{job="a", table="x"}', values: 0x60}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 0x60}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 0x60}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="0"}', values: 0x60}
      - {series: 'tailrace_retention_left_seconds{job="a", topic="t", partition="0"}', values: 3600x60}
    promql_expr_test:
      - expr: &fired max without (alertstate) (max_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 60m

  - name: a pause is no trouble, nor is catching up after it
    interval: 1m
    input_series:
      - {series: 'tailrace_table_blocked{job="a", topic="t", table="x"}', values: 0x120}
      - {series: 'tailrace_partition_stopped{job="a", topic="t", partition="0"}', values: 1x60 0x59}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 0+100x60 5900-100x59}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 0+60x60 3540-60x59}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="0"}', values: 0x60 3660+60x59}
      - {series: 'tailrace_retention_left_seconds{job="a", topic="t", partition="0"}', values: 43200-60x60 39660+60x59}
    promql_expr_test:
      - {expr: *fired, eval_time: 120m}

  - name: a first start from the oldest records is no trouble
    interval: 1m
    input_series:
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 900000-1000x60}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 604000-600x60}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="0"}', values: 0+60x60}
      - {series: 'tailrace_retention_left_seconds{job="a", topic="t", partition="0"}', values: 800+600x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 60m}

  - name: a rollout under load is no trouble, even with a gap between the workers
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="old"}', values: 1x19 0 0 stale}
      - {series: 'up{job="a", instance="new"}', values: _x23 0 1x36}
      - {series: 'tailrace_build_info{job="a", instance="old"}', values: 1x19 stale}
      - {series: 'tailrace_build_info{job="a", instance="new"}', values: _x24 1x36}
      - {series: 'process_start_time_seconds{job="a", instance="old"}', values: 5x19 stale}
      - {series: 'process_start_time_seconds{job="a", instance="new"}', values: _x24 1400x36}
      - {series: 'tailrace_last_loop_timestamp_seconds{job="a", instance="old"}', values: 0+60x19 stale}
      - {series: 'tailrace_last_loop_timestamp_seconds{job="a", instance="new"}', values: _x24 1440+60x36}
      - {series: 'tailrace_rebalances_total{job="a", instance="new"}', values: _x24 1+4x10 41x25}
      - {series: 'tailrace_lag_records{job="a", instance="old", topic="t", partition="0"}', values: 50x19 stale}
      - {series: 'tailrace_lag_records{job="a", instance="new", topic="t", partition="0"}', values: _x24 9000 50x35}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", instance="old", topic="t", partition="0"}', values: 0+60x19 stale}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", instance="new", topic="t", partition="0"}', values: _x24 0 1500+60x35}
    promql_expr_test:
      - {expr: *fired, eval_time: 60m}

  - name: a failover, an outage that holds nothing up, a block that is soon fixed and other programs' faults are no trouble
    interval: 1m
    input_series:
      - {series: 'tailrace_waiting{job="a", server="target"}', values: 0 1x3 0x25}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 0 9x3 0x25}
      - {series: 'tailrace_waiting{job="b", server="target"}', values: 1x30}
      - {series: 'tailrace_lag_records{job="b", topic="t", partition="0"}', values: 0x30}
      - {series: 'tailrace_table_blocked{job="c", topic="t", table="x"}', values: 0 1x3 0x25}
      - {series: 'tailrace_lag_records{job="c", topic="t", partition="0"}', values: 0 9x3 0x25}
      - {series: 'up{job="other"}', values: 0x30}
      - {series: 'process_start_time_seconds{job="other"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 30m}

  - name: every worker is down in one namespace, and one of two in another
    interval: 1m
    input_series:
      - {series: 'up{namespace="live", job="a", instance="w"}', values: 1x4 0x20}
      - {series: 'tailrace_build_info{namespace="live", job="a", instance="w"}', values: 1x4 stale}
      - {series: 'up{namespace="trial", job="a", instance="v"}', values: 0x25}
      - {series: 'up{namespace="trial", job="a", instance="w"}', values: 1x25}
      - {series: 'tailrace_build_info{namespace="trial", job="a", instance="w"}', values: 1x25}
    promql_expr_test:
      - {expr: *fired, eval_time: 9m}
      - expr: *fired
        eval_time: 25m
        exp_samples: [{labels: '{alertname="TailraceWorkersDown", severity="critical", namespace="live", job="a"}', value: 1}]

  - name: scaling to zero does not page
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="w"}', values: 1x4 stale}
      - {series: 'tailrace_build_info{job="a", instance="w"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: *fired, eval_time: 19m}
      - expr: *fired
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TailraceWorkersGone", severity="warning", job="a"}', value: 1}]

  - name: a loop is stuck
    interval: 1m
    input_series:
      - {series: 'tailrace_last_loop_timestamp_seconds{job="a", instance="w"}', values: 0+60x10 600x20}
    promql_expr_test:
      - {expr: *fired, eval_time: 15m}
      - expr: *fired
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TailraceWorkerStuck", severity="critical", job="a", instance="w"}', value: 1}]

  - name: a worker keeps restarting
    interval: 1m
    input_series:
      - {series: 'up{job="a", instance="w"}', values: 1x20}
      - {series: 'tailrace_build_info{job="a", instance="w"}', values: 1x20}
      - {series: 'process_start_time_seconds{job="a", instance="w"}', values: 1x3 2x3 3x3 4x3 5x4}
    promql_expr_test:
      - {expr: *fired, eval_time: 15m}
      - expr: *fired
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TailraceWorkerRestarting", severity="warning", job="a", instance="w"}', value: 1}]

  - name: an outage pages once, and one of Kafka whatever the lag seems to be
    interval: 1m
    input_series:
      - {series: 'tailrace_waiting{job="a", server="target"}', values: 1x60}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 1+100x60}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 0+60x60}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="0"}', values: 7x60}
      - {series: 'tailrace_waiting{job="b", server="kafka"}', values: 1x60}
      - {series: 'tailrace_lag_records{job="b", topic="t", partition="0"}', values: 0x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 4m}
      - expr: *fired
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="TailraceServerUnavailable", severity="critical", job="a", server="target"}', value: 1}
          - {labels: '{alertname="TailraceServerUnavailable", severity="critical", job="b", server="kafka"}', value: 1}

  - name: a block pages once, and on time though its partition moves
    interval: 1m
    input_series:
      - {series: 'tailrace_table_blocked{job="a", instance="v", topic="t", table="x"}', values: 1x3 stale}
      - {series: 'tailrace_table_blocked{job="a", instance="w", topic="t", table="x"}', values: _x5 1x35}
      - {series: 'tailrace_partition_stopped{job="a", instance="v", topic="t", partition="0"}', values: 1x3 stale}
      - {series: 'tailrace_partition_stopped{job="a", instance="w", topic="t", partition="0"}', values: _x5 1x35}
      - {series: 'tailrace_lag_records{job="a", instance="v", topic="t", partition="0"}', values: 3x3 stale}
      - {series: 'tailrace_lag_records{job="a", instance="w", topic="t", partition="0"}', values: _x5 3x35}
    promql_expr_test:
      - {expr: *fired, eval_time: 6m}
      - expr: *fired
        eval_time: 7m
        exp_samples: &blocked [{labels: '{alertname="TailraceTableBlocked", severity="critical", job="a", topic="t", table="x"}', value: 1}]
      - {expr: *fired, eval_time: 40m, exp_samples: *blocked}

  - name: a block that nothing waits behind does not page
    interval: 1m
    input_series:
      - {series: 'tailrace_table_blocked{job="a", topic="t", table="x"}', values: 1x30}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 0x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TailraceIdleTableBlocked", severity="warning", job="a", topic="t", table="x"}', value: 1}]

  - name: a suspect mark that stands warns, and one that is soon cleared does not
    interval: 1m
    input_series:
      - {series: 'tailrace_table_suspect{job="a", topic="t", table="x"}', values: 1x30}
      - {series: 'tailrace_table_suspect{job="a", topic="u", table="y"}', values: 1x5 0x25}
    promql_expr_test:
      - {expr: *fired, eval_time: 14m}
      - expr: *fired
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TailraceTableSuspect", severity="warning", job="a", topic="t", table="x"}', value: 1}]

  - name: one partition stalls while another moves
    interval: 1m
    input_series:
      - {series: 'tailrace_partition_stopped{job="a", topic="t", partition="0"}', values: 0x40}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 5x40}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 0+60x40}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="0"}', values: 7x40}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="1"}', values: 5x40}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="1"}', values: 0+60x40}
    promql_expr_test:
      - {expr: *fired, eval_time: 9m}
      - expr: *fired
        eval_time: 40m
        exp_samples: [{labels: '{alertname="TailracePartitionStalled", severity="critical", job="a", topic="t"}', value: 1}]

  - name: the source is faster than the target
    interval: 1m
    input_series:
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 1+1000x60}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 0+30x60}
      - {series: 'tailrace_last_commit_timestamp_seconds{job="a", topic="t", partition="0"}', values: 0+60x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 45m}
      - expr: *fired
        eval_time: 60m
        exp_samples: [{labels: '{alertname="TailraceFallingBehind", severity="warning", job="a", topic="t"}', value: 1}]

  - name: a pause is about to lose records, and pages on once it has
    interval: 1m
    input_series:
      - {series: 'tailrace_partition_stopped{job="a", topic="t", partition="0"}', values: 1x90}
      - {series: 'tailrace_lag_records{job="a", topic="t", partition="0"}', values: 5x60 0x29}
      - {series: 'tailrace_lag_seconds{job="a", topic="t", partition="0"}', values: 0+60x60 0x29}
      - {series: 'tailrace_retention_left_seconds{job="a", topic="t", partition="0"}', values: 3600-60x60 0x29}
    promql_expr_test:
      - {expr: *fired, eval_time: 34m}
      - expr: *fired
        eval_time: 35m
        exp_samples: [{labels: '{alertname="TailraceRetentionNear", severity="critical", job="a", topic="t"}', value: 1}]
    alert_rule_test:
      - eval_time: 90m
        alertname: TailraceRetentionNear
        exp_alerts:
          - exp_labels: {severity: critical, job: a, topic: t}
            exp_annotations:
              summary: Kafka may delete unapplied records of t in 0s.
              runbook: docs/monitoring.md#tailraceretentionnear

  - name: dead letters are told of for an hour, also those from before the first scrape
    interval: 1m
    input_series:
      - {series: 'tailrace_dead_letters_total{job="a", table="early"}', values: 2x140}
      - {series: 'tailrace_dead_letters_total{job="a", table="late"}', values: 0x69 1x70}
    promql_expr_test:
      - expr: &firing max without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TailraceDeadLetters", severity="warning", job="a", table="early"}', value: 1}]
      - expr: *firing
        eval_time: 90m
        exp_samples: [{labels: '{alertname="TailraceDeadLetters", severity="warning", job="a", table="late"}', value: 1}]
      - {expr: *firing, eval_time: 140m}

  - name: the group never settles
    interval: 1m
    input_series:
      - {series: 'tailrace_rebalances_total{job="a", instance="w"}', values: 0+1x45}
    promql_expr_test:
      - {expr: *fired, eval_time: 30m}
      - expr: *fired
        eval_time: 45m
        exp_samples: [{labels: '{alertname="TailraceRebalancing", severity="warning", job="a"}', value: 1}]

  - name: a connector stops, beside a live one, a quiet one without heartbeats, and one that cannot be watched
    interval: 1m
    input_series:
      - {series: 'tailrace_source_seen_timestamp_seconds{job="a", connector="dead", topic="t"}', values: 0+60x10 600x30}
      - {series: 'tailrace_source_heartbeats{job="a", connector="dead", topic="t"}', values: 1x40}
      - {series: 'tailrace_source_seen_timestamp_seconds{job="a", connector="live", topic="u"}', values: 0+60x40}
      - {series: 'tailrace_source_heartbeats{job="a", connector="live", topic="u"}', values: 1x40}
      - {series: 'tailrace_source_seen_timestamp_seconds{job="a", connector="quiet", topic="v"}', values: 0x40}
      - {series: 'tailrace_source_heartbeats{job="a", connector="quiet", topic="v"}', values: 0x40}
      - {series: 'tailrace_source_seen_timestamp_seconds{job="b", connector="unseen", topic="t"}', values: 0x40}
      - {series: 'tailrace_source_heartbeats{job="b", connector="unseen", topic="t"}', values: 1x40}
      - {series: 'tailrace_waiting{job="b", server="registry"}', values: 1x40}
      - {series: 'tailrace_lag_records{job="b", topic="t", partition="0"}', values: 0x40}
    promql_expr_test:
      - {expr: *fired, eval_time: 24m}
      - expr: *fired
        eval_time: 40m
        exp_samples: [{labels: '{alertname="TailraceSourceSilent", severity="critical", job="a", connector="dead"}', value: 1}]
