# Run with: promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 10m
tests:
  - interval: 10m
    input_series:
      - {series: 'haler_last_run_exit_code{instance="healthy"}', values: 0x150}
      - {series: 'haler_last_run_exit_code{instance="hiccup"}', values: 2 2 2 0x147}
      - {series: 'haler_last_run_exit_code{instance="failing"}', values: 2x150}
      - {series: 'haler_last_run_exit_code{instance="stale"}', values: 10x150}
      - {series: 'haler_stale{instance="failing"}', values: 0x150}
      - {series: 'haler_stale{instance="stale"}', values: 1x150}
      - {series: 'haler_last_run_timestamp_seconds{instance="healthy"}', values: 0+600x150}
      - {series: 'haler_last_run_timestamp_seconds{instance="silent"}', values: 0x150}
      - {series: 'haler_refused{instance="healthy"}', values: 0x150}
      - {series: 'haler_refused{instance="refusing"}', values: 0 0 0 0 1x146}
      - {series: 'haler_drift{instance="healthy",kind="unknown"}', values: 3x150}
      - {series: 'haler_drift{instance="drifting",kind="unmanaged"}', values: 2x150}
      - {series: 'haler_paused{instance="paused"}', values: 1x150}
      - {series: 'haler_held{instance="held"}', values: 1x150}
      - {series: 'haler_severed{instance="held"}', values: 0x10 1x140}
      - {series: 'haler_cut_off{instance="cut-off"}', values: 1x150}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1450m
        exp_samples:
          - {labels: '{alertname="HalerFailing",instance="failing"}', value: 1}
          - {labels: '{alertname="HalerSilent",instance="silent"}', value: 1}
          - {labels: '{alertname="HalerStale",instance="stale"}', value: 1}
          - {labels: '{alertname="HalerRefused",instance="refusing"}', value: 1}
          - {labels: '{alertname="HalerDrifting",instance="drifting"}', value: 1}
          - {labels: '{alertname="HalerPaused",instance="paused"}', value: 1}
          - {labels: '{alertname="HalerHeld",instance="held"}', value: 1}
          - {labels: '{alertname="HalerSevered",instance="held"}', value: 1}
          - {labels: '{alertname="HalerCutOff",instance="cut-off"}', value: 1}
