name: Prepare
description: Installs the toolchain that RUSTUP_TOOLCHAIN names, and lets the sandbox work

runs:
  using: composite
  steps:
    - shell: bash
      run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
    - name: Allow user namespaces, where Ubuntu restricts them
      shell: bash
      run: |
        if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        fi
