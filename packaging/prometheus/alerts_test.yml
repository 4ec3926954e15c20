# promtool test rules packaging/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the first loss fires, whether or not its series was scraped at 0
    interval: 1m
    input_series:
      - series: latchkey_events_total{group="old",kind="lost"}
        values: 0x9 1x20
      - series: latchkey_events_total{group="new",kind="lost"}
        values: _x10 1x20
      - series: latchkey_events_total{group="new",kind="acquired"}
        values: _x10 1+1x20
      - series: latchkey_events_total{group="quiet",kind="lost"}
        values: _x10 0x20
    alert_rule_test:
      - {eval_time: 9m, alertname: LatchkeyLockLost}
      - eval_time: 10m
        alertname: LatchkeyLockLost
        exp_alerts:
          - exp_labels: {severity: critical, group: old, kind: lost}
            exp_annotations:
              summary: A lock in old was lost while held, so work may have overlapped.
          - exp_labels: {severity: critical, group: new, kind: lost}
            exp_annotations:
              summary: A lock in new was lost while held, so work may have overlapped.
      - {eval_time: 17m, alertname: LatchkeyLockLost}

  - name: a failed renewal fires, and a restart does not
    interval: 1m
    input_series:
      - series: latchkey_events_total{group="all",kind="renewal_failed"}
        values: 0x5 1x10 0x10
    alert_rule_test:
      - eval_time: 7m
        alertname: LatchkeyRenewalsFailing
        exp_alerts:
          - exp_labels: {severity: warning, group: all, kind: renewal_failed}
            exp_annotations:
              summary: A renewal in all failed. Run latchkey doctor.
      - {eval_time: 18m, alertname: LatchkeyRenewalsFailing}

  - name: only a lasting share of errors fires
    interval: 1m
    input_series:
      - {series: 'latchkey_wait_seconds_count{group="bad",kind="acquire_failed"}', values: 0+10x20}
      - {series: 'latchkey_wait_seconds_count{group="bad",kind="acquired"}', values: 0+90x20}
      - {series: 'latchkey_wait_seconds_count{group="good",kind="acquire_failed"}', values: 0+1x20}
      - {series: 'latchkey_wait_seconds_count{group="good",kind="busy"}', values: 0+99x20}
      - {series: 'latchkey_wait_seconds_count{group="idle",kind="acquire_failed"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: LatchkeyAcquiresFailing}
      - eval_time: 15m
        alertname: LatchkeyAcquiresFailing
        exp_alerts:
          - exp_labels: {severity: critical, group: bad}
            exp_annotations:
              summary: Over 5% of attempts in bad end in an error. Run latchkey doctor.

  - name: an old hold fires if any process waits
    interval: 1m
    input_series:
      - {series: 'latchkey_oldest_hold_seconds{group="order",instance="a"}', values: 0+60x30}
      - {series: 'latchkey_waiters{group="order",instance="b"}', values: 2x30}
      - {series: 'latchkey_oldest_hold_seconds{group="alone",instance="a"}', values: 0+60x30}
      - {series: 'latchkey_waiters{group="alone",instance="a"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: LatchkeyLockStuck}
      - eval_time: 25m
        alertname: LatchkeyLockStuck
        exp_alerts:
          - exp_labels: {severity: warning, group: order}
            exp_annotations:
              summary: A lock in order has been held for over 15 minutes, and others wait.

  - name: a client's warnings fire for as long as it runs
    interval: 1m
    input_series:
      - {series: 'latchkey_events_total{kind="eviction_risk"}', values: 0 1x30}
      - {series: 'latchkey_events_total{kind="polling"}', values: 0 1x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: LatchkeyEvictionRisk}
      - {eval_time: 0m, alertname: LatchkeyWaitersPolling}
      - eval_time: 30m
        alertname: LatchkeyEvictionRisk
        exp_alerts:
          - exp_labels: {severity: warning, kind: eviction_risk}
            exp_annotations:
              summary: Redis could evict held locks when this process connected. Use noeviction.
      - eval_time: 30m
        alertname: LatchkeyWaitersPolling
        exp_alerts:
          - exp_labels: {severity: info, kind: polling}
            exp_annotations:
              summary: Waiters poll, so they are slower. Run latchkey doctor.
