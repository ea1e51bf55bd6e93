name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0 # The upgrade tests build an earlier release.
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
        cache-dependency-path: "**/go.sum"
    - uses: actions/cache@v4
      with:
        path: ~/.cache/upkeep/tools
        key: tools-${{ hashFiles('hack/tool', 'hack/etcd/go.sum') }}
    - run: .ci/run
      env:
        WITH_NODE: hack/with-kind
