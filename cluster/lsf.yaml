# simstudy run SPEC --cluster cluster/lsf.yaml
scheduler: lsf
jobs: 10              # kept submitted until the study is done
cores: 8              # of each job; one fit runs on each
memory: 4GB           # of each job; `simstudy plan` gives the need of one core
walltime: "02:00:00"  # a job that reaches it is replaced
# queue: normal
# account: my-project
# directives: [-G my-group]          # further #BSUB lines
# setup: [module load python/3.12]   # shell lines that run before the worker
# interface: ib0                     # if the nodes cannot reach this machine by its host name
