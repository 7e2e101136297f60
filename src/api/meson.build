sources += files(
  'builders.c',
  'context.c',
  'dims.c',
  'eager.c',
  'export.c',
  'graph.c',
  'host.c',
  'inspect.c',
  'onnx.c',
  'ops.c',
  'options.c',
  'profile.c',
  'program.c',
  'strided_copy.c',
  'tensor.c',
  'weights.c',
)
# The public function of each op in the table, for ops.c to include.
sources += custom_target(
  input: '../../python/tools/write_ops.py',
  output: 'op_builders.h',
  depend_files: ['../graph/ops.def', 'ops.c'],
  command: [python, '@INPUT@', '@OUTPUT@'],
)
