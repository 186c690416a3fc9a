# Runs ci/nightly as several jobs, joins them into one night, and publishes the site on GitHub Pages.
# docs/nightly.md says what to set up.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: The budget of each job, up to 5h
        default: 2h

permissions:
  contents: read

concurrency: nightly

defaults:
  run:
    shell: bash

jobs:
  # Every job must have the same date, even one that starts after midnight.
  date:
    runs-on: ubuntu-latest
    outputs:
      day: ${{ steps.today.outputs.day }}
    steps:
      - id: today
        run: echo "day=$(date -u +%F)" >> "$GITHUB_OUTPUT"

  run:
    name: ${{ matrix.part }}
    needs: date
    runs-on: ubuntu-latest
    # The guest boots Debian's kernel.
    container:
      image: debian:12
      options: --init --shm-size=8g
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        include:
          - { part: crash-1, options: --stage seq2 --stage seq3 --stage random --stage fuzz --shard 1/4 }
          - { part: crash-2, options: --stage seq2 --stage seq3 --stage random --stage fuzz --shard 2/4 }
          - { part: crash-3, options: --stage seq2 --stage seq3 --stage random --stage fuzz --shard 3/4 }
          - { part: crash-4, options: --stage seq2 --stage seq3 --stage random --stage fuzz --shard 4/4 }
          - { part: crash-guest, options: --stage crash-guest }
          - { part: bench-host, options: --stage bench-host }
          - { part: bench-guest, options: --stage bench-guest }
          - part: others
            options: --skip seq2 --skip seq3 --skip random --skip fuzz --skip crash-guest --skip bench-host --skip bench-guest
    steps:
      - name: Install make and Python
        run: |
          apt-get -qq update
          apt-get -qq install --yes --no-install-recommends ca-certificates git make python3-venv
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/checkout@v7
        continue-on-error: true # The first night has no such branch.
        with:
          ref: nightly-site
          path: earlier
          sparse-checkout: corpus
          persist-credentials: false
      - name: Run the stages
        env:
          DAY: ${{ needs.date.outputs.day }}
          OPTIONS: ${{ matrix.options }}
          TARGETS: ${{ vars.CTFS_TARGETS }}
          TIME: ${{ inputs.time || '2h' }}
        run: |
          git config --global --add safe.directory "$PWD"
          # The fuzzer starts from what earlier nights found.
          mkdir part
          if [ -e earlier/corpus ]; then mv earlier/corpus part; fi
          rm -rf earlier
          read -ra options <<< "$OPTIONS"
          ci/nightly "${options[@]}" --date "$DAY" --time "$TIME" --site part ${TARGETS:+--targets "$TARGETS"}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: part-${{ matrix.part }}
          path: part
          include-hidden-files: true
          retention-days: 7

  roots:
    name: Debian ${{ matrix.suite }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        suite: [trixie, sid]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install and run as a new user would
        env:
          SUITE: ${{ matrix.suite }}
        run: |
          scripts/need-packages mmdebstrap debian-archive-keyring
          sudo scripts/in-debian-root "$SUITE" http://deb.debian.org/debian

  publish:
    needs: [date, run]
    if: ${{ !cancelled() && needs.date.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          path: parts
      - name: Fetch the earlier nights
        run: |
          mkdir site
          branch=$(git ls-remote --heads origin nightly-site)
          if [ -n "$branch" ]; then
            git fetch --depth 1 origin nightly-site
            git archive FETCH_HEAD | tar -x -C site
          fi
      - name: Add this night
        id: night
        env:
          CTFS_HARNESS: .venv/bin/ctfs-harness
          DAY: ${{ needs.date.outputs.day }}
        run: |
          make .venv/.installed
          code=0
          ci/nightly --collect parts --site site --date "$DAY" --keep 60 | tee summary.txt || code=$?
          echo "code=$code" >> "$GITHUB_OUTPUT"
          sed 's/^/    /' summary.txt >> "$GITHUB_STEP_SUMMARY"
          test -f site/index.html
      - name: Keep the site for the next night
        env:
          GIT_INDEX_FILE: ${{ runner.temp }}/site-index
        run: |
          git --work-tree site add --all --force
          tree=$(git write-tree)
          commit=$(git -c user.name=nightly -c user.email=nightly@invalid commit-tree -m "The nightly site" "$tree")
          git push --force origin "$commit:refs/heads/nightly-site"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
      - uses: actions/deploy-pages@v5
        id: pages
      - name: Give the night's verdict
        env:
          CODE: ${{ steps.night.outputs.code }}
        run: exit "$CODE"
