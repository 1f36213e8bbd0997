# Dask configuration for SLURM. Set the queue and the interface, and then:
#
#   export DASK_CONFIG=deploy/slurm.yaml
#   distsub index SOURCE INDEX --cluster dask_jobqueue.SLURMCluster --cluster-option security=true --workers 64
#
# security=true makes throw-away TLS keys, which jobs get through shared-temp-directory.
jobqueue:
  slurm:
    name: distsub
    queue: null
    interface: null
    cores: 16
    processes: 16
    memory: 48GB
    walltime: "04:00:00"
    shared-temp-directory: .
    # Workers hold nothing to spill, so one that paused for memory would never resume.
    job-script-prologue: [export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False]
    worker-extra-args: [--no-dashboard, --dashboard-address, "127.0.0.1:0"]
    scheduler-options:
      dashboard_address: "127.0.0.1:0"
