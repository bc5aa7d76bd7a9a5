# For `ray job submit --runtime-env`, from the top of a clone: each node installs the pinned dependencies.
# Ray reads the file as it submits, so a change of the pins gives running nodes a new environment.
pip: pins.txt
config:
  setup_timeout_seconds: 1800
