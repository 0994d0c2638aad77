# simstudy run SPEC --cluster cluster/sge.yaml
scheduler: sge
jobs: 10              # kept submitted until the study is done
cores: 8              # of each job; one fit runs on each
memory: 4GB           # of each job; `simstudy plan` gives the need of one core
walltime: "02:00:00"  # a job that reaches it is replaced
# Each site has its own names for cores and memory, so ask for both again, in those names.
directives: [-pe smp 8, -S /bin/bash]
resources: m_mem_free=512M           # for each core
# queue: all.q
# account: my-project
# setup: [module load python/3.12]   # shell lines that run before the worker
# interface: ib0                     # if the nodes cannot reach this machine by its host name
