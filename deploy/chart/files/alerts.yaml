groups:
  - name: salver
    rules:
      - alert: SalverWebhooksDown
        expr: sum(salver_ready) == 0 or absent(salver_ready)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator is ready, so model pods cannot be created and services cannot be edited.
      - alert: SalverHasNoLeader
        expr: sum(salver_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica reconciles or wakes models. A takeover, handback or uninstall may have been interrupted.
      - alert: SalverConfigurationInvalid
        expr: max(salver_config_errors) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A key of inferenceservice-config is invalid. An operator that restarts now will not reconcile.
      - alert: SalverPassesFail
        expr: sum(rate(salver_reconciles_total{result="error"}[10m])) / sum(rate(salver_reconciles_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the operator's passes fail. Its log has the causes.
      - alert: SalverFallsBehind
        expr: min_over_time(salver_queue_depth[15m]) > 100
        labels: {severity: warning}
        annotations:
          summary: Over 100 services have been waiting to be reconciled for a quarter of an hour.
      - alert: SalverAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(salver_admission_duration_seconds_bucket[10m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Webhook calls take over 2 seconds. The API server gives up after 10.
      - alert: SalverCertificateExpires
        expr: min(salver_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhooks' certificate ends within a week, and has not been renewed.
      - alert: SalverRequestsFail
        expr: >-
          sum by (namespace, service) (rate(salver_gateway_requests_total{code=~"5.."}[5m]))
          / sum by (namespace, service) (rate(salver_gateway_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests for {{ $labels.namespace }}/{{ $labels.service }} fail.
      - alert: SalverRequestsWait
        expr: sum by (namespace, service) (min_over_time(salver_gateway_waiting_requests[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Requests for {{ $labels.namespace }}/{{ $labels.service }} have been waiting for a pod for ten minutes.
      - alert: SalverGatewayStale
        expr: max(salver_gateway_table_stale) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gateway cannot follow the API server. It routes by its last table, and sees no new pod.
      - alert: SalverCallersDenied
        expr: sum(rate(salver_gateway_denied_requests_total{code="401"}[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests keep coming with no valid credential. A key may have expired, or someone is guessing.
      - alert: SalverFirstTokenSlow
        expr: >-
          histogram_quantile(0.9,
          sum by (namespace, service, le) (rate(gen_ai_server_time_to_first_token_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the streams of {{ $labels.namespace }}/{{ $labels.service }} wait 10 seconds for a token.
      - alert: SalverAccessLogIncomplete
        expr: sum(increase(salver_gateway_dropped_log_lines_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A gateway has dropped lines of its access log, since its output is read too slowly.
