# A tag vVERSION publishes prebuilt programs, their checksums and a Homebrew formula. To have the
# formula committed to a tap, set the variable HOMEBREW_TAP to its OWNER/NAME, and the secret
# HOMEBREW_TAP_TOKEN to a token that can write there.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: target/${{ matrix.target }}/release/praetor
      MACOSX_DEPLOYMENT_TARGET: "13.0"
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .ci/release/build "$TARGET"
      - name: The tag names this version
        run: test "$("$PROGRAM" --version)" = "praetor ${GITHUB_REF_NAME#v}"
      - name: The sandbox holds, and the demo runs
        run: |
          "$PROGRAM" sandbox check
          "$PROGRAM" demo
      - run: .ci/release/archive "$PROGRAM" "$TARGET" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Write the formula and the checksums
        run: |
          .ci/release/formula "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "${GITHUB_REF_NAME#v}" dist >dist/praetor.rb
          cd dist
          sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
      - if: vars.HOMEBREW_TAP != ''
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.HOMEBREW_TAP }}
          token: ${{ secrets.HOMEBREW_TAP_TOKEN }}
          path: tap
      - if: vars.HOMEBREW_TAP != ''
        name: Commit the formula to the tap
        working-directory: tap
        run: |
          install -D -m 644 ../dist/praetor.rb Formula/praetor.rb
          git add Formula/praetor.rb
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit -m "praetor ${GITHUB_REF_NAME#v}"
          git push
