# Alert rules for latchkey::Metrics. Name this file under `rule_files` in prometheus.yml.
#
# `increase` misses events that came before a series was first scraped, as in a new process or a new
# group. The `unless ... offset` terms catch those.
groups:
  - name: latchkey
    rules:
      - alert: LatchkeyLockLost
        expr: >
          increase(latchkey_events_total{kind="lost"}[5m]) > 0
          or (latchkey_events_total{kind="lost"} > 0 unless latchkey_events_total offset 5m)
        labels: {severity: critical}
        annotations:
          summary: A lock in {{ $labels.group }} was lost while held, so work may have overlapped.

      - alert: LatchkeyRenewalsFailing
        expr: >
          increase(latchkey_events_total{kind="renewal_failed"}[5m]) > 0
          or (latchkey_events_total{kind="renewal_failed"} > 0 unless latchkey_events_total offset 5m)
        labels: {severity: warning}
        annotations:
          summary: A renewal in {{ $labels.group }} failed. Run latchkey doctor.

      - alert: LatchkeyAcquiresFailing
        expr: >
          sum without (kind) (rate(latchkey_wait_seconds_count{kind="acquire_failed"}[5m]))
          / sum without (kind) (rate(latchkey_wait_seconds_count[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of attempts in {{ $labels.group }} end in an error. Run latchkey doctor.

      # These two gauges leave out an Election's leader and candidates.
      - alert: LatchkeyLockStuck
        expr: >
          max by (job, group) (latchkey_oldest_hold_seconds) > 900
          and sum by (job, group) (latchkey_waiters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A lock in {{ $labels.group }} has been held for over 15 minutes, and others wait.

      - alert: LatchkeyEvictionRisk
        expr: latchkey_events_total{kind="eviction_risk"} > 0
        labels: {severity: warning}
        annotations:
          summary: Redis could evict held locks when this process connected. Use noeviction.

      - alert: LatchkeyWaitersPolling
        expr: latchkey_events_total{kind="polling"} > 0
        labels: {severity: info}
        annotations:
          summary: Waiters poll, so they are slower. Run latchkey doctor.
