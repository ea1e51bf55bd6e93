apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: upkeep
spec:
  # The alerts look for job="upkeep".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: upkeep, app.kubernetes.io/instance: upkeep}
  endpoints:
  - port: metrics
    scheme: https
    authorization:
      credentials: {name: upkeep-scraper, key: token}
    # The certificate is self-signed unless the manager is given --metrics-cert-path.
    tlsConfig: {insecureSkipVerify: true}
