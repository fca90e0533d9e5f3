# Prometheus alert rules for chgate. Add this file to rule_files.
#
# These work on a scrape without a login. With one, chgate_job_health, chgate_table_health and
# chgate_job_lag_seconds also say which job or table it is.
groups:
  - name: chgate
    rules:
      - alert: ChgateSyncFailing
        expr: chgate_jobs_failing{kind="sync"} > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A sync on {{ $labels.instance }} has failed or keeps retrying.
          description: The error column of SHOW JOBS has the cause.

      - alert: ChgateJobDegraded
        expr: chgate_jobs_degraded > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A job on {{ $labels.instance }} has left something behind.
          description: The notes column of SHOW JOBS says what.

      # Set the bound well above the longest interval of your syncs.
      - alert: ChgateSyncLagging
        expr: chgate_max_lag_seconds{kind="sync"} > 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A sync on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind.
          description: The lag_seconds column of SHOW JOBS says which.

      - alert: ChgateUpstreamDown
        expr: chgate_upstream_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: chgate on {{ $labels.instance }} cannot reach {{ $labels.upstream }}.
