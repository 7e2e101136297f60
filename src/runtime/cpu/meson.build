cpu_sources = files(
  'device.c',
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
)

inner_kernel_sources = files('products/baseline.c', 'products/bytes/baseline.c')
inner_kernel_sources += files('builtins/baseline.c')
if host_machine.cpu_family() == 'x86_64'
  inner_kernel_sources += files('products/avx2.c', 'products/avx512.c')
  inner_kernel_sources += files('products/bytes/avx2.c', 'products/bytes/avx512.c')
  inner_kernel_sources += files('products/bytes/vnni.c')
  inner_kernel_sources += files('builtins/avx2.c', 'builtins/avx512.c')
endif
