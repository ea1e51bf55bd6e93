data:
  v1.json.gz: H4sIAAAAAAAA/zyOMevCMBTE9//HuDmFtP27vN3VpeKgOLymD4xt05DEopR8dwmi291xv+M2+PBw0kkCId4WD4XEozgQGt3qSteVbo66Jf1PeneGwtLfxaQIumxgb08Sol1Kf62hMFo3gNBJWK0RKMySeODEoA0T9zLFotYfVSMrOJ4FVObwMdGzke+lrBC9mMKlly/x/pkkOJ4Ohcv5mv/eAQAA//+FS4ugyQAAAA==
immutable: true
metadata:
  annotations:
    upkeep.dev/expires-at: "2030-01-02T04:04:05Z"
    upkeep.dev/part: 1/1
    upkeep.dev/pruneset: shop
  labels:
    app.kubernetes.io/managed-by: upkeep
    upkeep.dev/backup: 20300102-030405-abcde
  name: upkeep-backup-20300102-030405-abcde-1
type: upkeep.dev/backup
