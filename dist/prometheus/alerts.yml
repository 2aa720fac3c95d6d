# Example alerts on the metrics of tideweir's admin page. Tune the thresholds to your service.
groups:
  - name: tideweir-server
    rules:
      - alert: TideweirCallsFailing
        expr: rate(tideweir_server_call_errors_total[5m]) / rate(tideweir_server_calls_total[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.method }} fail on {{ $labels.instance }}"

      - alert: TideweirRefusingCalls
        expr: sum without (method) (rate(tideweir_server_refusals_total[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is overloaded, and refuses {{ $value | humanize }} calls a second"

      - alert: TideweirSlowCalls
        expr: histogram_quantile(0.99, rate(tideweir_server_call_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "p99 of {{ $labels.method }} is {{ $value | humanizeDuration }} on {{ $labels.instance }}"

      - alert: TideweirAtCallWatermark
        expr: tideweir_server_calls_in_flight >= ignoring (level) tideweir_server_calls_watermark{level="low"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has so many calls in flight that it is slowing its clients"

      - alert: TideweirMemoryBudgetSpent
        expr: tideweir_server_memory_bytes / tideweir_server_memory_budget_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of its memory budget"

      - alert: TideweirPoolQueueFull
        expr: tideweir_pool_queued_calls / tideweir_pool_queue_capacity > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of pool {{ $labels.pool }} is nearly full on {{ $labels.instance }}"

  - name: tideweir-client
    rules:
      - alert: TideweirNoBackend
        expr: max without (backend) (tideweir_backend_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can reach no backend of {{ $labels.client }}"

      - alert: TideweirListStale
        expr: tideweir_client_list_stale == 1 or tideweir_monitor_list_stale == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot refresh its list of servers"

  - name: tideweir-monitor
    rules:
      # The series is absent while a target is unknown; last_over_time keeps a short gap from resetting the alert.
      - alert: TideweirTargetDown
        expr: last_over_time(tideweir_monitor_target_up[1m]) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} is down"

      - alert: TideweirFleetDown
        expr: >-
          sum without (state) (tideweir_monitor_targets{state="down"})
          / sum without (state) (tideweir_monitor_targets) > 0.1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the fleet that {{ $labels.instance }} watches is down"

      - alert: TideweirMonitorBlind
        expr: tideweir_monitor_targets{state="unknown"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot tell the state of {{ $value }} targets"
