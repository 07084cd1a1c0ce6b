name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: make lint test
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - name: Check that the Colab buttons lead to this repository
        run: |
          address="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          if ! grep -qiF "url: \"$address\"" _config.yml; then
            echo "::error::Run 'make address URL=$address' and commit the result."
            exit 1
          fi
      - id: pages
        uses: actions/deploy-pages@v5
