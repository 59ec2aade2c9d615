# A tag such as v0.1.0 publishes the archives, the wheels, the image and the chart.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        # The upgrade tests build the last release from the history.
        with: {fetch-depth: 0}
      - name: The tag is the version of the binary and of the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          grep -Fx "appVersion: $version" deploy/chart/Chart.yaml
      - name: Test
        # The checkout's owner is not the container's user, which git refuses unless it is told.
        run: >-
          docker run --privileged --volume "$PWD:/src" --tmpfs /tmp:exec,size=8g docker.io/library/rust:1.95-bookworm
          sh -c 'git config --global --add safe.directory /src && /src/.ci/run'

  build:
    needs: check
    permissions: {contents: read, packages: write}
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, architecture: amd64}
          - {runner: ubuntu-22.04-arm, architecture: arm64}
          - {runner: macos-15}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the archive and the wheel
        run: |
          SALVER_IMAGE_REPOSITORY=ghcr.io/$(tr '[:upper:]' '[:lower:]' <<<"$GITHUB_REPOSITORY")
          export SALVER_IMAGE_REPOSITORY
          deploy/release.sh
          pipx run maturin==1.16.0 build --profile dist --out target/archives
      - name: The wheel installs and runs
        run: |
          python3 -m venv "$RUNNER_TEMP/wheel"
          "$RUNNER_TEMP/wheel/bin/pip" install --no-index target/archives/*.whl
          "$RUNNER_TEMP/wheel/bin/salver" check examples/chat.yaml
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: target/archives}
      - name: Push this architecture's image
        if: matrix.architecture
        env: {TOKEN: "${{ github.token }}", ARCHITECTURE: "${{ matrix.architecture }}"}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCHITECTURE
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker load --input "$(deploy/image.sh --binary target/dist/salver --name "$image")"
          docker push "$image"

  publish:
    needs: build
    permissions: {contents: write, packages: write}
    runs-on: ubuntu-24.04
    env: {GH_TOKEN: "${{ github.token }}"}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: archives, merge-multiple: true}
      - name: Publish
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version"-{amd64,arm64}
          sed -i "s|repository: localhost/salver|repository: $repository|" deploy/chart/values.yaml
          helm package deploy/chart --destination archives
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "archives/salver-$version.tgz" "oci://$repository/charts"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes archives/*
