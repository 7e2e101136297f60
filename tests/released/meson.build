# What releases have promised: docs/contributing/releases.md. The clients link the shared library, as a user's do.

released_clients = []
released_client_paths = []
foreach name : ['client_0_1', 'client_0_2']
  client = executable(name, name + '.c', include_directories: public_include, link_with: shared_lib)
  released_clients += client
  released_client_paths += client.full_path()
endforeach
test(
  'released',
  python,
  args: ['-B', files('test_released.py'), '--verbose'],
  env: cli_environment + {
    'PYTHONPATH': meson.project_source_root() / 'tests/tools',
    'FUSEGRAPH_TEST_CC': ' '.join(cc.cmd_array()),
    'FUSEGRAPH_TEST_CLIENTS': '\n'.join(released_client_paths),
    'FUSEGRAPH_TEST_LIBRARY': shared_lib.full_path(),
  },
  depends: released_clients + [fusegraph_command] + sim_libraries,
  suite: 'released',
  timeout: 300,
)
