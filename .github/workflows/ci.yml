name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  xtask:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        task: [test, install, cross, licences]
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install
      - run: cargo xtask ${{ matrix.task }}

  semver:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup toolchain install
      - run: cargo xtask semver ${{ github.event.pull_request.base.sha }}
