# For `promtool test rules`: each example alert fires on trouble, and none fires on a healthy process.
rule_files: [../dist/prometheus/alerts.yml]
tests:
  - interval: 30s
    input_series:
      - {series: 'tideweir_server_calls_total{instance="good"}', values: 0+1000x40}
      - {series: 'tideweir_server_calls_total{instance="bad"}', values: 0+1000x40}
      - {series: 'tideweir_server_call_errors_total{instance="good"}', values: 0+10x40}
      - {series: 'tideweir_server_call_errors_total{instance="bad"}', values: 0+100x40}
      - {series: 'tideweir_server_refusals_total{instance="good"}', values: 5x40}
      - {series: 'tideweir_server_refusals_total{instance="bad"}', values: 0+100x40}
      - {series: 'tideweir_server_call_duration_seconds_bucket{instance="good", le="2"}', values: 0+10x40}
      - {series: 'tideweir_server_call_duration_seconds_bucket{instance="good", le="0.5"}', values: 0+10x40}
      - {series: 'tideweir_server_call_duration_seconds_bucket{instance="good", le="+Inf"}', values: 0+10x40}
      - {series: 'tideweir_server_call_duration_seconds_bucket{instance="bad", le="2"}', values: 0+5x40}
      - {series: 'tideweir_server_call_duration_seconds_bucket{instance="bad", le="+Inf"}', values: 0+10x40}
      - {series: 'tideweir_server_calls_in_flight{instance="good"}', values: 10x40}
      - {series: 'tideweir_server_calls_in_flight{instance="bad"}', values: 90x40}
      - {series: 'tideweir_server_calls_watermark{instance="good", level="low"}', values: 75x40}
      - {series: 'tideweir_server_calls_watermark{instance="bad", level="low"}', values: 75x40}
      - {series: 'tideweir_server_memory_bytes{instance="good"}', values: 10x40}
      - {series: 'tideweir_server_memory_bytes{instance="bad"}', values: 99x40}
      - {series: 'tideweir_server_memory_budget_bytes{instance="good"}', values: 100x40}
      - {series: 'tideweir_server_memory_budget_bytes{instance="bad"}', values: 100x40}
      - {series: 'tideweir_pool_queued_calls{instance="good"}', values: 10x40}
      - {series: 'tideweir_pool_queued_calls{instance="bad"}', values: 100x40}
      - {series: 'tideweir_pool_queue_capacity{instance="good"}', values: 100x40}
      - {series: 'tideweir_pool_queue_capacity{instance="bad"}', values: 100x40}
      - {series: 'tideweir_backend_up{instance="good", backend="a"}', values: 0x40}
      - {series: 'tideweir_backend_up{instance="good", backend="b"}', values: 1x40}
      - {series: 'tideweir_backend_up{instance="bad", backend="a"}', values: 0x40}
      - {series: 'tideweir_client_list_stale{instance="good"}', values: 0x40}
      - {series: 'tideweir_monitor_list_stale{instance="bad"}', values: 1x40}
      - {series: 'tideweir_monitor_target_up{instance="good"}', values: 1x40}
      - {series: 'tideweir_monitor_target_up{instance="bad"}', values: 0x38 stale 0}
      - {series: 'tideweir_monitor_targets{instance="good", state="up"}', values: 99x40}
      - {series: 'tideweir_monitor_targets{instance="good", state="down"}', values: 1x40}
      - {series: 'tideweir_monitor_targets{instance="good", state="unknown"}', values: 0x40}
      - {series: 'tideweir_monitor_targets{instance="bad", state="down"}', values: 50x40}
      - {series: 'tideweir_monitor_targets{instance="bad", state="unknown"}', values: 50x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad"}', value: 11}]
