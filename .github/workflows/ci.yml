name: CI
on: {push: {branches: [main]}, pull_request: {}}
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      options: --security-opt seccomp=unconfined  # ThreadSanitizer needs `setarch -R`.
    env: {CCACHE_DIR: /ccache}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with: {path: /ccache, key: "ccache-${{ github.sha }}", restore-keys: ccache-}
      - run: apt-get update -qq && apt-get install -y -qq ca-certificates
      - uses: mamba-org/setup-micromamba@v2  # For the boards' cross compiler.
        with: {micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none}
      - run: .ci/run
