# Sample Prometheus alerts for the metrics of `qpguard status --prometheus`. Name this file under `rule_files`.
groups:
  - name: qpguard
    rules:
      - alert: QpguardJobFailed
        expr: increase(qpguard_failures_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A job on {{ $labels.instance }} failed of [{{ $labels.cause }}]"
          description: "`qpguard report --since 1h --outcome failed` on the system log shows which."

      - alert: QpguardAdapterNearlyFull
        expr: qpguard_adapter_queue_pairs / qpguard_adapter_queue_pairs_limit >= 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.adapter }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} of its queue pairs in use"
          description: "`qpguard status` on the node shows who holds them."

      # A job that has a whole node takes all its hardware contexts as a matter of course.
      - alert: QpguardJobsNearLimit
        expr: sum by (limit) (increase(qpguard_jobs_near_limit_total{limit!="contexts"}[1d])) > 0
        labels:
          severity: info
        annotations:
          summary: "Jobs came to 80% of their limit on {{ $labels.limit }} in the last day"
          description: "`qpguard report --since 1d --outcome near-limit` on the system log shows which."

      - alert: QpguardJobsNeedChanges
        expr: sum by (outcome) (increase(qpguard_jobs_total{outcome=~"changed|would-change"}[1d])) > 0
        labels:
          severity: info
        annotations:
          summary: "Jobs had the outcome {{ $labels.outcome }} in the last day"
          description: "`qpguard report --since 1d --outcome {{ $labels.outcome }}` on the system log shows which."
