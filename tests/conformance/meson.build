# The conformance suite: every device must give the results of the reference.

random_sources = files(
  'random_arranging.c',
  'random_attention.c',
  'random_check.c',
  'random_extents.c',
  'random_gradient.c',
  'random_graph.c',
  'random_arguments.c',
  'random_layers.c',
  'random_named.c',
  'random_networks.c',
  'random_products.c',
  'random_sequence.c',
  'random_sizes.c',
)
conformance_sources = {
  'cases': files(
    'cases_elementwise.c',
    'cases_masks.c',
    'cases_mindspore.c',
    'cases_numbers.c',
    'cases_reductions.c',
    'cases_semantics.c',
    'test_cases.c',
  ),
  'ops': files(
    'ops_attention.c',
    'ops_axis.c',
    'ops_builders.c',
    'ops_composites.c',
    'ops_elementwise.c',
    'ops_matmul.c',
    'ops_random.c',
    'ops_resize.c',
    'ops_scatter.c',
    'ops_shaped.c',
    'ops_slices.c',
    'ops_windows.c',
    'test_ops.c',
  ),
  'random': random_sources + files('test_random.c'),
  'sequences': random_sources + files('test_sequences.c'),
}
foreach name, sources : conformance_sources
  device_tests += {
    'name': name,
    'program': executable('test_' + name, sources, dependencies: support_dep),
    'places': every_place + (sanitized ? [] : ['interpreted']),
  }
endforeach

interpreter_program = executable('test_interpreter', random_sources, 'test_interpreter.c', dependencies: support_dep)
device_tests += {'name': 'interpreter', 'program': interpreter_program, 'places': ['cpu']}
export_dep = declare_dependency(
  sources: 'random_export.c',
  compile_args: '-DEXPORT_RUNNER="@0@"'.format(meson.project_source_root() / 'tests/export/runner.c'),
  dependencies: support_dep,
)
device_tests += {
  'name': 'exports',
  'program': executable('test_exports', random_sources, 'test_exports.c', dependencies: export_dep),
  'places': ['cpu'],
}

large_program = executable('test_large', 'test_large.c', dependencies: support_dep)
device_tests += {'name': 'large', 'program': large_program, 'places': ['cpu'], 'suites': ['large']}
device_tests += {'name': 'large', 'program': large_program, 'places': ['gpu'], 'suites': ['large', 'gpu']}

soak_program = executable('soak', random_sources, 'soak.c', dependencies: export_dep)
if get_option('b_sanitize') == 'none'
  test(
    'soak_shrinks',
    python,
    args: ['-B', files('test_soak.py'), meson.project_build_root()],
    depends: soak_program,
    suite: 'cpu',
    timeout: 300,
  )
endif
