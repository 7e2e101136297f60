# Exports for CUDA. The stand-in for nvcc builds them for the simulator, and nvcc for a real GPU.

device_tests += {
  'name': 'cuda_export',
  'program': not have_cuda ? python : executable(
    'test_cuda_export',
    ['loaded.c', 'test_cuda_export.c'],
    c_args: '-DSIM_NVCC="@0@"'.format(sim_dir / 'nvcc'),
    dependencies: [support_dep, cuda_headers_dep],
  ),
  'places': ['cuda', 'gpu'],
}
