"""EMR on EKS, and the steps of an EMR cluster."""

from support.fake_service import Reply, answer
from support.product import eventually
from support.subjects import EMR_EKS, EMR_STEP


def test_emr_on_eks_gets_the_request_with_a_name_cut_to_fit(moorage, aws):
    aws.job_seconds = 0
    task = "a-task-whose-name-is-far-too-long-for-the-service"
    moorage.flow(f"tasks: {{{task}: {{{EMR_EKS}, timeout: 1h}}}}")
    moorage.run()
    key = moorage.last_job(task)["key"]
    assert aws.calls[0].operation == "POST /virtualclusters/vc123/jobruns"
    assert aws.calls[0].body == {
        "executionRoleArn": "arn:aws:iam::123456789012:role/spark",
        "releaseLabel": "emr-7.5.0-latest",
        "jobDriver": {"sparkSubmitJobDriver": {"entryPoint": "s3://jobs/model.py"}},
        "clientToken": key,
        "name": f"{task[:30]}-{key}",
    }
    assert "/emr-containers/aws4_request" in aws.calls[0].headers["authorization"]
    assert moorage.task(task)["outputs"] == {"remote_id": aws.jobs[0].id}


def test_a_failed_run_on_eks_says_where_its_logs_are(moorage, aws):
    moorage.flow("""
        tasks:
          a:
            uses: aws/emr-eks
            with:
              virtualClusterId: vc123
              jobTemplateId: template1
              configurationOverrides:
                monitoringConfiguration: {s3MonitoringConfiguration: {logUri: "s3://logs/eks/"}}
    """)
    run = moorage.start_run()
    moorage.await_job("a")
    aws.jobs[0].finish("failed", "the driver ran out of memory")
    assert run.wait() == 1
    assert moorage.last_job()["logs"].startswith("s3://logs/eks/")


def test_a_step_is_named_by_its_key_and_spares_the_cluster_if_it_fails(moorage, aws):
    aws.job_seconds = 0
    moorage.flow(f"tasks: {{a: {{{EMR_STEP}}}}}")
    moorage.run()
    assert aws.calls[0].body == {
        "JobFlowId": "j-2AGAPLF",
        "Steps": [
            {
                "Name": f"model-{moorage.last_job()['key']}",
                "HadoopJarStep": {"Jar": "command-runner.jar", "Args": ["spark-submit"]},
                "ActionOnFailure": "CONTINUE",
            }
        ],
    }
    assert "/elasticmapreduce/aws4_request" in aws.calls[0].headers["authorization"]


def test_a_task_is_one_step(moorage, aws):
    step = "{Name: model, HadoopJarStep: {Jar: a.jar}}"
    moorage.flow(
        f"tasks: {{a: {{uses: aws/emr-step, with: {{JobFlowId: j-1, Steps: [{step}, {step}]}}}}}}"
    )
    assert "exactly one item" in moorage.run(exits=2)
    assert aws.calls == []


def test_a_failed_step_says_where_its_logs_are(moorage, service_named):
    steps = service_named("emr-step")
    run = steps.start_active()
    steps.jobs[0].finish("failed", "class not found")
    assert run.wait() == 1
    assert f"s3://logs/j-2AGAPLF/steps/{steps.jobs[0].id}/" in run.output


def test_an_interrupted_step_has_failed(moorage, service_named):
    steps = service_named("emr-step")
    run = steps.start_active()
    steps.jobs[0].finish("interrupted")
    assert (run.wait(), moorage.job_states("a")) == (1, ["failed"])


def test_a_cancel_of_a_step_that_is_declined_is_shown_and_repeated(moorage, service_named):
    steps = service_named("emr-step")
    run = steps.start_active()
    refusal = {"StepId": steps.jobs[0].id, "Status": "FAILED", "Reason": "not just now"}
    steps.fake.always("cancel", answer(Reply({"CancelStepsInfoList": [refusal]})))
    moorage("kill", "r", "--no-wait")
    eventually(lambda: "not just now" in moorage("status", "r"))

    steps.heal()
    assert (run.wait(), steps.outcomes()) == (3, ["cancelled"])
    assert steps.fake.calls_to("cancel")[0].body["StepCancellationOption"] == "SEND_INTERRUPT"
