# For `promtool test rules`: every alert fires for a failing relay, and none for a healthy one.
rule_files: [../../packaging/monitoring/alerts.yml]

tests:
  - name: healthy relay beside another program that is down or busy
    interval: 1m
    input_series:
      - {series: 'up{job="j",instance="a"}', values: 1+0x30}
      - {series: 'up{job="other",instance="b"}', values: 0+0x30}
      - {series: 'process_cpu_seconds_total{job="other",instance="c"}', values: 0+60x30}
      - {series: 'process_cpu_seconds_total{job="j",instance="a"}', values: 0+30x30}
      - {series: 'process_start_time_seconds{job="j",instance="a"}', values: 1+0x20 2+0x9}
      - {series: 'baton_build_info{job="j",instance="a",version="1"}', values: 1+0x30}
      - {series: 'baton_healthy{job="j",instance="a"}', values: 1+0x30}
      - {series: 'baton_healthy{job="j",instance="draining"}', values: 0+0x30}
      - {series: 'baton_store_up{job="j",instance="a"}', values: 1+0x30}
      - {series: 'baton_cluster_events_total{job="j",instance="a",event="room_moved"}', values: 0+9x30}
      - {series: 'baton_rooms{job="j",instance="a"}', values: 50+0x30}
      - {series: 'baton_limit{job="j",instance="a",setting="rooms"}', values: 100+0x30}
      - {series: 'baton_sessions{job="j",instance="a"}', values: 100+0x30}
      - {series: 'baton_packet_loss_ratio_bucket{job="j",instance="a",le="0.02"}', values: 0+80x30}
      - {series: 'baton_packet_loss_ratio_bucket{job="j",instance="a",le="+Inf"}', values: 0+100x30}
      - {series: 'baton_drops_total{job="j",instance="a",reason="malformed"}', values: 0+600x30}
      - {series: 'baton_record_failures_total{job="j",instance="a"}', values: 3+0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: failing relays
    interval: 1m
    input_series:
      - {series: 'up{job="j",instance="down"}', values: 1 0+0x29}
      - {series: 'baton_build_info{job="j",instance="down",version="1"}', values: 1 stale}
      - {series: 'baton_build_info{job="j",instance="a",version="1"}', values: 1+0x30}
      - {series: 'process_cpu_seconds_total{job="j",instance="a"}', values: 0+55x30}
      - {series: 'process_start_time_seconds{job="j",instance="a"}', values: 1+1x30}
      - {series: 'baton_healthy{job="j",instance="a"}', values: 0+0x30}
      - {series: 'baton_store_up{job="j",instance="a"}', values: 0+0x30}
      - {series: 'baton_cluster_events_total{job="j",instance="a",event="foreign_key"}', values: 1+0x30}
      - {series: 'baton_rooms{job="j",instance="a"}', values: 90+0x30}
      - {series: 'baton_limit{job="j",instance="a",setting="rooms"}', values: 100+0x30}
      - {series: 'baton_sessions{job="j",instance="a"}', values: 100+0x30}
      - {series: 'baton_loop_delay_seconds_bucket{job="j",instance="a",le="0.016"}', values: 0+90x30}
      - {series: 'baton_loop_delay_seconds_bucket{job="j",instance="a",le="+Inf"}', values: 0+100x30}
      - {series: 'baton_packet_loss_ratio_bucket{job="j",instance="a",le="0.05"}', values: 0+10x30}
      - {series: 'baton_packet_loss_ratio_bucket{job="j",instance="a",le="+Inf"}', values: 0+100x30}
      - {series: 'baton_round_trip_seconds_bucket{job="j",instance="a",le="0.2"}', values: 0+10x30}
      - {series: 'baton_round_trip_seconds_bucket{job="j",instance="a",le="+Inf"}', values: 0+100x30}
      - {series: 'baton_drops_total{job="j",instance="a",reason="udp_overflow"}', values: 0+600x30}
      - {series: 'baton_record_failures_total{job="j",instance="a"}', values: 0+1x30}
      - {series: 'baton_last_reload_failed{job="j",instance="a"}', values: 1+0x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 13}]
