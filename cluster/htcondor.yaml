# simstudy run SPEC --cluster cluster/htcondor.yaml
# The pool must share a file system with this machine.
scheduler: htcondor
jobs: 40              # kept submitted until the study is done
cores: 2              # of each job; one fit runs on each
memory: 2GB           # of each job; `simstudy plan` gives the need of one core
disk: 1GB
directives:           # further lines of the submit file
  - should_transfer_files = NO
# setup: [export HOME=/home/me]      # shell commands that run before the worker
# interface: eth0                    # if the nodes cannot reach this machine by its host name
