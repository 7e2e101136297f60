# Exports, built outside the tree. ../conformance/random_export.c has the random graphs.

test(
  'export_command',
  python,
  args: ['-B', files('test_command.py'), '--verbose'],
  env: cli_environment + {'PYTHONPATH': meson.project_source_root() / 'tests/tools'},
  depends: fusegraph_command,
  suite: 'cli',
  timeout: 300,
)

subdir('cuda')
