# Prometheus alert rules for batond. They select relays by their metrics, so any job name works.
groups:
  - name: baton
    rules:
      - alert: BatonRelayDown
        expr: up == 0 and on (job, instance) last_over_time(baton_build_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not respond."

      - alert: BatonNoRelayAcceptsRooms
        expr: max by (job) (baton_healthy) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every relay of {{ $labels.job }} is full or draining."

      - alert: BatonStoreDown
        expr: baton_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store, and refuses new rooms."

      - alert: BatonClusterMisconfigured
        expr: baton_cluster_events_total{event=~"foreign_key|duplicate_address"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has reported {{ $labels.event }}: check key_file and advertise, and restart it."

      - alert: BatonNearLimit
        expr: >-
          baton_rooms / ignoring (setting) baton_limit{setting="rooms"} > 0.8 or
          baton_sessions / ignoring (setting) baton_limit{setting="sessions"} > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is above 80% of its limit of rooms or sessions."

      - alert: BatonCpuSaturated
        expr: rate(process_cpu_seconds_total[5m]) > 0.8 and on (job, instance) baton_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of its one core: add relays."

      - alert: BatonLoopDelayHigh
        expr: >-
          histogram_quantile(0.99, rate(baton_loop_delay_seconds_bucket[5m])) > 0.008
          and baton_rooms > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of the loop iterations of {{ $labels.instance }} delay packets by over 8 ms."

      # Medians, and only with 16 members or more, so that single bad links raise no alert.
      - alert: BatonPacketLossHigh
        expr: >-
          histogram_quantile(0.5, rate(baton_packet_loss_ratio_bucket[5m])) > 0.02
          and baton_sessions >= 16
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Half the members of {{ $labels.instance }} lose over 2% of their packets."

      - alert: BatonRoundTripHigh
        expr: >-
          histogram_quantile(0.5, rate(baton_round_trip_seconds_bucket[5m])) > 0.15
          and baton_sessions >= 16
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Half the members of {{ $labels.instance }} have a round-trip time over 150 ms."

      - alert: BatonSocketDrops
        expr: rate(baton_drops_total{reason=~"udp_overflow|udp_unsent|tcp_exhausted"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops traffic with the reason {{ $labels.reason }}."

      - alert: BatonRestarting
        expr: changes(process_start_time_seconds[15m]) > 2 and on (job, instance) baton_build_info
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted more than twice in 15 minutes."

      - alert: BatonRecordWritesFail
        expr: increase(baton_record_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write room records, which a restart needs."

      - alert: BatonReloadFailed
        expr: baton_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has invalid settings, and would not start with them."
