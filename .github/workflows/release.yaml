name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
        cache: false
    - name: Check that the tag is the version
      run: |
        version=${GITHUB_REF_NAME#v}
        grep -qxF "appVersion: $version" config/chart/Chart.yaml
        grep -qF "image: upkeep:$version" config/manager/deployment.yaml
        echo "IMG=ghcr.io/${GITHUB_REPOSITORY,,}:$version" >>"$GITHUB_ENV"
    - name: Log in to the registry
      run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    - name: Push the image, the bundle and the catalog
      run: |
        earlier=$(gh release list --exclude-drafts --limit 1000 --json tagName --jq '.[].tagName' | sed "s|^v|${IMG%:*}-bundle:|" | xargs)
        make image-push bundle-push catalog-push EARLIER_BUNDLES="$earlier"
    - name: Build the archives
      run: make dist PROJECT_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
    - name: Push the chart
      run: |
        "$(hack/tool helm)" push dist/upkeep-*.tgz "oci://${IMG%:*}/charts"
    - name: Publish the release
      run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.* dist/SHA256SUMS
