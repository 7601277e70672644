# A pull that fetches, verifies and decrypts, in a state folder of its own, and runs no task.
haler_trial: >-
  pull --check --tags haler_trial --skip-tags always --state-dir /var/cache/haler/trial
  --directory /var/cache/haler/trial-checkout --metrics-file /var/cache/haler/trial.prom
