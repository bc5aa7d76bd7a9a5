# For `ray job submit --runtime-env`: each node installs the uploaded project's dependencies, as pinned.
pip:
  - --constraint ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/pins.txt
  - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
config:
  setup_timeout_seconds: 1800
