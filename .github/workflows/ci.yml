name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  # The integration tests assume Linux. Here the self-test and the examples exercise Seatbelt.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: cargo clippy --locked --workspace --all-targets --all-features --test real_agents -- -D warnings
      - run: cargo run --locked --package praetor-cli -- sandbox check
      - run: cargo test --locked --workspace --no-fail-fast --lib --bins --test run
      - run: cargo test --locked --workspace --doc
      - name: Show what Seatbelt refused
        if: failure()
        run: log show --last 30m --style compact --predicate 'sender == "Sandbox"' | tail -n 500

  macos-from-linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: rustup target add aarch64-apple-darwin
      - run: .ci/macos

  install:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .ci/install/crates
      - run: .ci/install/binary --debug

  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: docker build --tag praetor .
      - run: >-
          docker run --rm --security-opt seccomp=unconfined --security-opt apparmor=unconfined
          --security-opt systempaths=unconfined praetor demo --sandbox full
