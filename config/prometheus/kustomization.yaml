# Scraping and alerts, for clusters that run the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: upkeep-system
labels:
- pairs: {app.kubernetes.io/name: upkeep}
resources:
- scraper.yaml
- monitor.yaml
- alerts.yaml
