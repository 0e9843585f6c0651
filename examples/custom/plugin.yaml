# A service's four verbs as a program, for when a call needs an SDK, a CLI or some logic. Start the
# stand-in service, and then the flow:
#
#   examples/custom/service.py &
#   build/moorage run examples/custom/plugin.yaml
params:
  port: 8642
  seconds: 10

tasks:
  train:
    uses: plugin
    with:
      command: [./batch_plugin.py]
      request:
        url: http://127.0.0.1:${{ params.port }}/v1
        seconds: ${{ params.seconds }}

  report:
    needs: train
    run: [echo, "accuracy:", "${{ tasks.train.outputs.accuracy }}"]
