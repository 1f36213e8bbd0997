# Deployments for `distsub submit --deployment main`, and an example of a nightly run.
# Once a worker has made the pool, register them with: prefect deploy --prefect-file deploy/prefect.yaml --all
name: distsub

# The flows come from the installed package, so a run has no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  pool: &pool { name: distsub }
  retries: &retries [30, 120, 600]

deployments:
  - name: main
    entrypoint: distsub.flows.verbs.index_flow
    work_pool: *pool
    parameters: { retry_seconds: *retries }
  - { name: main, entrypoint: distsub.flows.verbs.query_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.evaluate_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.distances_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.duplicates_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.classify_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.clusters_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.split_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.synth_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.sweep_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.scale_flow, work_pool: *pool }
  - { name: main, entrypoint: distsub.flows.verbs.tables_flow, work_pool: *pool }

  # Set no concurrency_limit: scheduled runs take turns by themselves, and a restart of the server can strand its slot.
  - name: nightly-example
    entrypoint: distsub.flows.verbs.index_flow
    work_pool: *pool
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
        active: false
    parameters:
      source: s3://models/repository
      index: s3://models/index
      options: { top_k: 10 }
      compute: { scheduler: "tls://scheduler:8786" }
      retry_seconds: *retries
      afterwards:
        duplicates: { report: /indexes/duplicates.html }
        prune: { grace_hours: 168 }
