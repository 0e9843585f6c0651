params:
  day: {type: date, default: "2027-01-31"}

tasks:
  load:
    uses: aws/redshift
    with:
      WorkgroupName: analytics
      Database: dev
      Sql: COPY staging FROM 's3://acme-events/${{ params.day }}/' IAM_ROLE default
    on_kill: echo "this is where the staging table would be dropped"

  model:
    needs: load
    uses: aws/emr-serverless
    timeout: 2h
    with:
      applicationId: 00fabc123
      executionRoleArn: arn:aws:iam::123456789012:role/spark
      jobDriver:
        sparkSubmit:
          entryPoint: s3://acme-jobs/model.py
          entryPointArguments: [--day, "${{ params.day }}"]
