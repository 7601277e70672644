# A pull that fetches, verifies and decrypts, runs no task, and leaves the node's own state alone.
haler_trial: >-
  pull --check --tags haler_trial --skip-tags always --sleep 0 --state-dir /var/cache/haler/state
  --directory /var/cache/haler/checkout --metrics-file /var/cache/haler/metrics.prom
  --report /var/cache/haler/report.json
