# Pods exit on this value.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  MODE: crashes
