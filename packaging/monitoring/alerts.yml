# Prometheus alert rules for nodes that pull every 30 minutes and write --metrics-file.
groups:
  - name: haler
    rules:
      - alert: HalerFailing
        expr: haler_last_run_exit_code != 0 unless haler_stale == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has failed for an hour"
          description: The last run exited with {{ $value }}. `haler status` on the node says why.
      - alert: HalerSilent
        expr: time() - haler_last_run_timestamp_seconds > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not run for two hours"
          description: The schedule is gone, or runs are killed before they end.
      - alert: HalerStale
        expr: haler_stale == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs an old revision"
          description: The revision asked for cannot be fetched, verified or read, so the last good one runs.
      - alert: HalerRefused
        expr: haler_refused == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refused a revision"
          description: A signature is wrong, a tag has moved, or a dependency does not match the lock file.
      - alert: HalerDrifting
        expr: haler_drift{kind!="unknown"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.kind }} drift"
          description: "{{ $value }} differences. `haler drift` on the node lists them."
      - alert: HalerPaused
        expr: haler_paused == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has been paused for a day"
          description: "`haler resume` on the node ends the pause."
      - alert: HalerHeld
        expr: haler_held == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds a release back"
          description: It was rolled back, failed under --atomic, or cut the node off. A new commit ends the hold.
      - alert: HalerSevered
        expr: haler_severed == 1
        labels: {severity: critical}
        annotations:
          summary: "A release cut {{ $labels.instance }} off from its source"
          description: haler has undone the tasks that `haler status` names. Mend them in a new commit.
      - alert: HalerCutOff
        expr: haler_cut_off == 1
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not reached its source since it last changed"
          description: Either the server is down, or a run did something that haler cannot undo.
