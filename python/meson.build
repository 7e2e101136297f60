# The Python package. `ninja python-package` leaves it importable from this folder of the build.

extension_sources = files(
  'extension/context.c',
  'extension/dispatcher.c',
  'extension/entry.c',
  'extension/errors.c',
  'extension/exchange.c',
  'extension/export.c',
  'extension/graph.c',
  'extension/guards.c',
  'extension/host.c',
  'extension/import.c',
  'extension/module.c',
  'extension/ndarray.c',
  'extension/program.c',
  'extension/run.c',
  'extension/runner.c',
  'extension/signature.c',
  'extension/tensor.c',
  'extension/threads.c',
  'extension/weights.c',
)
python_package_dir = meson.current_build_dir()
subdir('fusegraph')
python_package += custom_target(
  input: ['tools/write_metadata.py', '../pyproject.toml'],
  output: 'fusegraph.dist-info',
  command: [python, '@INPUT@', meson.project_version(), '@OUTPUT@'],
  build_by_default: true,
)
alias_target('python-package', python_package)
