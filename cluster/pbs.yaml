# simstudy run SPEC --cluster cluster/pbs.yaml
scheduler: pbs
jobs: 10              # kept submitted until the study is done
cores: 8              # of each job; one fit runs on each
memory: 4GB           # of each job; `simstudy plan` gives the need of one core
walltime: "02:00:00"  # a job that reaches it is replaced
# queue: workq
# account: my-project
# resources: nodes=1:ppn=8,mem=4gb   # for Torque, in place of PBS Pro's select statement
# directives: [-m n]                 # further #PBS lines
# setup: [module load python/3.12]   # shell lines that run before the worker
# interface: ib0                     # if the nodes cannot reach this machine by its host name
