# What the command shares with fusegraph-matmul.
tool_dependencies = [fusegraph_dep, threads_dep, m_dep]
tool_support = static_library(
  'tool_support',
  'arguments.c',
  'elements.c',
  'job.c',
  'parallel.c',
  'random.c',
  'support.c',
  'bench/bandwidth.c',
  'bench/timing.c',
  dependencies: tool_dependencies,
  build_by_default: false,
)

fusegraph_command = executable(
  'fusegraph',
  'compare.c',
  'dump.c',
  'export.c',
  'info.c',
  'inputs.c',
  'json.c',
  'main.c',
  'ports.c',
  'profile.c',
  'render.c',
  'run.c',
  'weights.c',
  'bench/baselines.c',
  'bench/bench.c',
  'bench/compile_time.c',
  'bench/measure.c',
  'bench/report.c',
  'bench/workloads.c',
  link_with: tool_support,
  dependencies: tool_dependencies,
  build_by_default: not meson.is_subproject(),
  install: not meson.is_subproject(),
)
meson.override_find_program('fusegraph', fusegraph_command)
if meson.is_subproject()
  subdir_done()
endif

install_man(
  configure_file(
    input: 'fusegraph.1.in',
    output: 'fusegraph.1',
    configuration: {'VERSION': meson.project_version()},
  ),
)

matmul_command = executable(
  'fusegraph-matmul',
  'matmul/cublaslt.c',
  'matmul/main.c',
  c_args: feature_arguments,
  link_with: tool_support,
  dependencies: tool_dependencies + [dl_dep] + (have_cuda ? [cuda_headers_dep] : []),
)

executable('fusegraph-scale', 'scale.c', dependencies: fusegraph_dep)
