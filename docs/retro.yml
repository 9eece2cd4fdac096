# Gates changes to agents/mine.json, and to the files that it names, on the last 100 commits of main.
name: retro
on:
  pull_request:
    paths: ["agents/**"]
  # A pull request can read main's cache, but not another pull request's.
  push:
    branches: [main]
    paths: ["agents/**"]
permissions:
  contents: read
concurrency: retro-${{ github.ref }}

jobs:
  gate:
    runs-on: ubuntu-24.04
    env:
      IMAGE: app-dev
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/cache/restore@v4
        with:
          path: ~/kept
          key: retro-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: retro-

      - name: Install retro and the agent's CLI
        env:
          # Set these as repository variables. Another version of the CLI is another agent.
          SOURCE: ${{ vars.RETRO_GIT_URL }}
          REVISION: ${{ vars.RETRO_REVISION }}
          CLAUDE_VERSION: ${{ vars.CLAUDE_VERSION }}
        run: |
          cargo install --locked --root ~/kept/tools --git "$SOURCE" --rev "$REVISION" retro
          npm install --global "@anthropic-ai/claude-code@$CLAUDE_VERSION"
          echo ~/kept/tools/bin >> "$GITHUB_PATH"
          echo "RETRO_ROOT=$HOME/kept/archive" >> "$GITHUB_ENV"

      # A rebuilt image has a new id, and that would repeat every attempt.
      - name: Load the image, or build it once
        env:
          RECIPE: ${{ hashFiles('Dockerfile', 'requirements*.txt') }}
        run: |
          if [ -f ~/kept/"image-$RECIPE.tar" ]; then
            docker load --input ~/kept/"image-$RECIPE.tar"
          else
            docker build --tag "$IMAGE" .
            rm -f ~/kept/image-*.tar
            docker save --output ~/kept/"image-$RECIPE.tar" "$IMAGE"
          fi

      - name: Build the tasks
        run: |
          git worktree add --detach "$RUNNER_TEMP/main" origin/main
          retro benchmark repo "$RUNNER_TEMP/main" --name app --base-image "$IMAGE" --commit-scan 100

      - name: Hold the agent against main's
        # Short of the job's six hours, so that what was paid for is saved.
        timeout-minutes: 330
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          retro benchmark taskset run --name app --seeds 0,1,2 --max-cost 200 \
            --agent agents/mine.json --baseline "$RUNNER_TEMP/main/agents/mine.json" --max-regression 0.05 \
            --format markdown >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/cache/save@v4
        if: always()
        with:
          path: ~/kept
          key: retro-${{ github.run_id }}-${{ github.run_attempt }}
