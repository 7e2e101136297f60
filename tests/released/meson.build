# What releases have promised: docs/contributing/releases.md. The client links the shared library, as a user's does.

released_client = executable(
  'client_0_1',
  'client_0_1.c',
  include_directories: public_include,
  link_with: shared_lib,
)
test(
  'released',
  python,
  args: ['-B', files('test_released.py'), '--verbose'],
  env: cli_environment + {
    'PYTHONPATH': meson.project_source_root() / 'tests/tools',
    'FUSEGRAPH_TEST_CC': ' '.join(cc.cmd_array()),
    'FUSEGRAPH_TEST_CLIENT': released_client.full_path(),
    'FUSEGRAPH_TEST_LIBRARY': shared_lib.full_path(),
  },
  depends: [released_client, fusegraph_command] + sim_libraries,
  suite: 'released',
  timeout: 300,
)
