# A service's four verbs as HTTP requests. Start the stand-in service, and then the flow:
#
#   examples/custom/service.py &
#   build/moorage run examples/custom/http.yaml
#
# Press Ctrl-C while it runs, and the service's log shows the stop.
params:
  port: 8642
  seconds: 10

tasks:
  train:
    uses: http
    with:
      url: http://127.0.0.1:${{ params.port }}/v1
      submit:
        path: /runs
        # The key in the name is what lets `find` tell, after a lost reply, whether the run began.
        body: {name: "${{ job.key }}", seconds: "${{ params.seconds }}"}
        id: /id
      find:
        path: /runs
        query: {name: "${{ job.key }}"}
        items: /runs
        key: /name
        id: /id
      poll:
        path: /runs/${{ job.id }}
        state: /status
        succeeded: [DONE]
        failed: [ERROR]
        cancelled: [STOPPED]
        outputs: {accuracy: /result/accuracy}
      cancel:
        path: /runs/${{ job.id }}/stop

  report:
    needs: train
    run: [echo, "accuracy:", "${{ tasks.train.outputs.accuracy }}"]
