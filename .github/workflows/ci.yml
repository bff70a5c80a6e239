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

  # Most integration tests assume Linux. Here the self-test, three small projects, the real agent
  # programs and the examples exercise Seatbelt.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: cargo clippy --locked --workspace --all-targets --all-features --test real_agents -- -D warnings
      - run: cargo run --locked --package praetor-cli -- sandbox check
      - run: .ci/checks target/debug/praetor
      - run: .ci/agents/macos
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

  # This job and the next keep Ubuntu's restriction on user namespaces, which `prepare` lifts.
  stock-ubuntu:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=1
      - run: cargo build --locked --package praetor-cli
      - name: One command takes each copy from failing to working
        run: |
          install -D target/debug/praetor "$RUNNER_TEMP/it's \"a\" {copy}*/praetor"
          for program in "$PWD/target/debug/praetor" "$RUNNER_TEMP"/it*/praetor; do
            if "$program" sandbox check 2>"$RUNNER_TEMP/said"; then exit 1; fi
            grep 'sandbox setup' "$RUNNER_TEMP/said"
            sudo "$program" sandbox setup
            "$program" sandbox check
            "$program" sandbox setup 2>&1 | grep 'Nothing is needed'
          done
      - run: sudo systemctl reload apparmor
      - run: .ci/checks target/debug/praetor

  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=1
      - run: docker build --tag praetor .
      - name: Install the profile for containers, as the manual says
        run: |
          docker run --rm praetor sandbox setup --container | sudo tee /etc/apparmor.d/praetor-container
          sudo apparmor_parser --replace /etc/apparmor.d/praetor-container
      - run: >-
          docker run --rm --security-opt seccomp=unconfined --security-opt apparmor=praetor-container
          --security-opt systempaths=unconfined praetor demo --sandbox full
