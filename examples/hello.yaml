# Runs anywhere: moorage run examples/hello.yaml -p rows=500
params:
  rows: {type: integer, default: 1000}

tasks:
  extract:
    run: |
      sleep 0.5
      echo "rows=$(seq ${{ params.rows }} | wc -l)" >> "$MOORAGE_OUTPUT"

  # The first attempt fails, to show a retry.
  load:
    needs: extract
    retries: 2
    retry_delay: 500ms
    run: |
      test "$MOORAGE_ATTEMPT" -gt 1
      echo "loaded ${{ int(tasks.extract.outputs.rows) }} rows"

  audit:
    needs: extract
    run: sleep 1

  publish:
    needs: [load, audit]
    run: [echo, "published ${{ tasks.extract.outputs.rows }} rows"]

finally: echo "$MOORAGE_RUN_ID $MOORAGE_REASON"
