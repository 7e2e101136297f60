cpu_sources = files(
  'device.c',
  'interpreter/elements.c',
  'interpreter/loops.c',
  'interpreter/operations.c',
  'limits.c',
  'loader.c',
  'machine.c',
  'memory.c',
  'pool.c',
  'products/blocking.c',
  'products/bytes/multiply.c',
  'products/chain.c',
  'products/digits.c',
  'products/multiply.c',
  'products/operands.c',
  'products/whole_rows.c',
  'threads.c',
  'work.c',
)

inner_kernel_sources = files('products/baseline.c', 'products/bytes/baseline.c')
inner_kernel_sources += files('builtins/baseline.c')
if host_machine.cpu_family() == 'x86_64'
  inner_kernel_sources += files('products/avx2.c', 'products/avx512.c')
  inner_kernel_sources += files('products/bytes/avx2.c', 'products/bytes/avx512.c')
  inner_kernel_sources += files('products/bytes/vnni.c')
  inner_kernel_sources += files('builtins/avx2.c', 'builtins/avx512.c')
endif

# The interpreter's handlers are built as kernels are, for each instruction set and width of element.
instruction_sets = {'baseline': ['-DVECTOR_BYTES=16']}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512']
  instruction_sets += {'avx2': avx2 + ['-DVECTOR_BYTES=32']}
  instruction_sets += {'avx512': avx2 + avx512 + ['-DVECTOR_BYTES=64']}
endif
handler_arguments = ['-fno-math-errno', '-fno-tree-vectorize', '-fwrapv']
handler_arguments += ['-fno-strict-aliasing', '-Wno-psabi', '-fno-asynchronous-unwind-tables']
handler_source = files('interpreter/handlers.c')
