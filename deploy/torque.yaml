# Worker jobs on Torque. Try it with: elpgv cluster check torque.yaml
scheduler: torque
cores: 16               # of each job
memory: 64GB            # of each job
walltime: "04:00:00"    # workers retire before it, and are replaced
jobs: 4
# queue: batch
# account: my-project
# interface: ib0        # a network that both this machine and the compute nodes have
# scratch: $TMPDIR      # a node's own disk
# modules:
#   - python/3.12
# job_extra_directives: # any other dask-jobqueue option passes through
#   - -m n
