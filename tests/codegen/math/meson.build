# The CPU kernels' math helpers, compiled as kernels are: for the architecture's baseline, which
# takes the portable paths, and for this machine.
math_compiler = meson.get_compiler('c')
math_kernel_args = [
  '-O2',
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fwrapv',
  '-fno-strict-aliasing',
  '-Wno-psabi',
  '-Wno-pedantic',
]
if math_compiler.get_id() == 'gcc'
  math_kernel_args += ['-fno-tree-vectorize', '-frounding-math']
endif

math_machines = {
  'baseline': [],
  'native': math_compiler.get_supported_arguments('-march=native'),
}
foreach math_machine, math_machine_args : math_machines
  math_widths = []
  foreach lane_bytes : ['4', '8']
    math_widths += static_library(
      'math_' + math_machine + '_' + lane_bytes,
      'functions.c',
      c_args: math_kernel_args + math_machine_args + ['-DLANE_BYTES=' + lane_bytes],
    )
  endforeach
  foreach math_topic : ['accuracy', 'halves', 'sampled']
    math_name = math_topic + '_' + math_machine
    math_test = executable(
      'test_' + math_name,
      'test_' + math_topic + '.c',
      link_with: math_widths,
      dependencies: [cmocka_dep, m_dep],
    )
    test(math_name, math_test, suite: 'math')
  endforeach
endforeach
