# Example Prometheus alert rules. They expect a scrape job named "ironyard"; see docs/monitoring.md.
# Every web process reports the same figures, so the rules take the maximum and never a sum across instances.
groups:
  - name: ironyard
    rules:
      - alert: IronyardUnreachable
        expr: absent(up{job="ironyard"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Ironyard web process can be scraped."
          description: "Check the web processes, PostgreSQL and the scraper's token."
      - alert: IronyardNoWorker
        expr: max(ironyard_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No Ironyard worker is running."
          description: "Requests wait, no Ironic is read and no webhook is sent. Run `ironyard doctor`."
      - alert: IronyardPaused
        expr: max(ironyard_paused) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Ironyard is paused after a restore."
          description: "Read the report of differences, then accept it."
      - alert: IronyardSiteLinkDown
        expr: max by (site) (ironyard_site_link_down) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The link to {{ $labels.site }} is down."
          description: "Its Ironics may be running, and none is failed over. Run `ironyard doctor`."
      - alert: IronyardIronicDown
        expr: max by (site, ironic) (ironyard_ironic_status{status="down"}) == 1 unless on (site) ironyard_site_link_down == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.ironic }} in {{ $labels.site }} is down."
          description: "Fix it, or fail it over."
      - alert: IronyardIronicDegraded
        expr: max by (site, ironic) (ironyard_ironic_status{status="degraded"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.ironic }} in {{ $labels.site }} is degraded."
          description: "Its page has the cause."
      - alert: IronyardDataOld
        expr: max by (site, ironic) (ironyard_ironic_data_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.ironic }} has not been read for {{ $value | humanizeDuration }}."
          description: "What is shown of its hosts is last known. Run `ironyard doctor`."
      - alert: IronyardIronicLostDatabase
        expr: max by (site, ironic) (ironyard_ironic_lost_database) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.ironic }} has lost its database."
          description: "Recover it from its page."
      - alert: IronyardIronicEmptyAtNewUrl
        expr: max by (site, ironic) (ironyard_ironic_empty_at_new_url) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.ironic }} has none of its nodes since its URL changed."
          description: "The URL may name another Ironic. Check it before you recover."
      - alert: IronyardStandbyNotReady
        expr: max by (site, ironic) (ironyard_ironic_standby_ready) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The standby of {{ $labels.ironic }} could not take all its hosts."
          description: "The Ironic's page lists the causes."
      - alert: IronyardWarmCopiesBehind
        expr: max by (site, ironic) (ironyard_warm_copies_current) < 0.9 * max by (site, ironic) (ironyard_warm_copies_wanted)
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "More than a tenth of the hosts of {{ $labels.ironic }} have no current warm copy."
          description: "A failover would build their nodes anew, which takes longer. The Ironic's page lists the causes."
      - alert: IronyardDrillFailed
        expr: max by (site, ironic) (ironyard_drill_succeeded) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last drill of {{ $labels.ironic }} failed."
          description: "The Ironic's page lists the hosts that could not move, by cause. Fix them, then drill again."
      - alert: IronyardDrillOverdue
        expr: max by (site, ironic) (ironyard_drill_overdue) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.ironic }} has had no drill for twice its interval."
          description: "Check that it has a standby, and that its schedule in Temporal is not paused."
      - alert: IronyardQueueStuck
        expr: max(ironyard_queue_oldest_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An operation has been queued for {{ $value | humanizeDuration }}."
          description: "Its page says what it waits for."
      - alert: IronyardWaitsForPerson
        expr: max(ironyard_operations_open{state="waiting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "An operation waits for a person."
          description: "Confirm or cancel it."
      - alert: IronyardOperationsFailing
        expr: max by (kind) (ironyard_operations_last_hour{outcome="failed"}) >= 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} operations failed in the last hour."
          description: "See /operations/?state=failed."
      - alert: IronyardHostsFailed
        expr: max by (site) (ironyard_hosts{state="failed"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Failed hosts in {{ $labels.site }}: {{ $value }}."
          description: "Adopt each whose node is active. Clean, provision or deprovision the others."
      - alert: IronyardHostsUnhealthy
        expr: max by (site) (ironyard_hosts_unhealthy) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Unhealthy hosts in {{ $labels.site }}: {{ $value }}."
          description: "See /hosts/?healthy=false."
      - alert: IronyardHostsUnrecoverable
        expr: max by (site) (ironyard_hosts_unrecoverable) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Hosts in {{ $labels.site }} that could not be failed over: {{ $value }}."
          description: "Set the BMC passwords of /hosts/?recoverable=false."
      - alert: IronyardManagementClusterNotUp
        expr: max by (management_cluster) (ironyard_management_cluster_status{status="up"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The BareMetalHosts of {{ $labels.management_cluster }} are not reconciled."
          description: "Its page has the cause."
      - alert: IronyardWebhooksLate
        expr: max(ironyard_webhook_oldest_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A webhook message has waited {{ $value | humanizeDuration }}."
          description: "/webhooks/ shows what the receiver answers."
      - alert: IronyardWebhooksGivenUp
        expr: max(ironyard_webhook_given_up) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Webhook messages that were given up: {{ $value }}."
          description: "Fix the receiver, then choose Send again on /webhooks/."
      - alert: IronyardRolloutWaits
        expr: max by (waits_for) (ironyard_rollouts_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A rollout waits for a person: {{ $labels.waits_for }}."
          description: "/rollouts/ shows the cause. Resume, confirm or cancel it."
