apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  MODE: serves
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
spec:
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart, tier: shop}
    spec:
      containers:
      - name: main
        image: nginx:1.27
        command: [sh, -c, 'test "$MODE" != crashes || exit 78; trap exit TERM; sleep infinity & wait']
        envFrom:
        - configMapRef: {name: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout, tier: shop}
    spec:
      containers:
      - name: main
        image: nginx:1.27
        command: [sh, -c, 'test "$MODE" != crashes || exit 78; trap exit TERM; sleep infinity & wait']
        envFrom:
        - configMapRef: {name: shop}
