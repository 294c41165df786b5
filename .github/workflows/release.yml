# Builds the archive and the wheel for a tag, and attaches them to a draft release. It is linted, but has never been run.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # It brings the compilers for an old glibc.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust and the system's packages
        run: |
          rustup toolchain install 1.95 --profile minimal --component llvm-tools --target wasm32-unknown-unknown
          rustup default 1.95
          sudo apt-get update
          sudo apt-get install --yes libclang-dev libssl-dev zlib1g-dev python3-venv default-jdk-headless maven
      - run: make dist
      - run: make dist-test
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test -f "target/dist/mortise-${GITHUB_REF_NAME#v}-$(uname -m)-linux.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/mortise-*
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Attach the packages to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum mortise-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes mortise-* SHA256SUMS
