data:
  v1.json.gz: H4sIAAAAAAAA/6pWKkmtKFGyqlby9XdxVbJSys9LVarVUUrKzEssqgSJ5+Sn5ytZKTkGWNgq1dZyAQIAAP//KbGdCTEAAAA=
immutable: true
metadata:
  annotations:
    upkeep.dev/entry: '{"v":1,"kind":"ConfigMap","name":"web","revision":7,"id":"seventh","written":"2030-01-02T03:04:05Z","writers":["helm"],"keys":["MODE"],"verdict":"Failed","rollback":{"to":5,"toID":"fifth","from":42},"undoes":6,"overwritten":["sixth"]}'
    upkeep.dev/part: 1/1
  labels:
    app.kubernetes.io/managed-by: upkeep
    upkeep.dev/history: fa0b956c138e43290f70
  name: upkeep-history-fa0b956c138e43290f70-7-1
type: upkeep.dev/history
