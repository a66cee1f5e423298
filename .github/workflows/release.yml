# A tag such as v0.2.0 makes a draft release, with the archives that `cargo binstall fatwood-cli` looks for.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          # The oldest runners, so that the binaries need no newer glibc than 2.35.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025, suffix: .exe }
    defaults:
      run:
        shell: bash
    env:
      NAME: fatwood-${{ matrix.target }}
      PROGRAM: target/${{ matrix.target }}/release/fatwood${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install
      # FFmpeg is linked by its version, so a binary with `video` would start on few machines.
      - run: >
          cargo build --release --locked --package fatwood-cli --target ${{ matrix.target }}
          --no-default-features --features gpu,onnx,parquet,s3,serve,text
      - name: Check that it has the tag's version, and labels a picture
        run: |
          test "$("$PROGRAM" --version | cut -d ' ' -f 2)" = "${GITHUB_REF_NAME#v}"
          "$PROGRAM" predict --model tests/fixtures/stored/1/run tests/fixtures/stored/1/photos/red/0.png
      - name: Pack
        run: |
          mkdir "$NAME"
          cp "$PROGRAM" README.md LICENSE-APACHE LICENSE-MIT "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum fatwood-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes fatwood-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
