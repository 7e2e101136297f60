# Devices, compilers, the kernel cache, options and tensors, with kernels written by hand.

runtime_dependencies = [internal_dep, cmocka_dep, threads_dep, dl_dep]
runtime_support = static_library('runtime_support', 'support.c', dependencies: runtime_dependencies)

foreach topic : ['cache', 'compiler', 'context', 'cpu', 'disk_cache', 'tensor']
  test(
    'runtime_' + topic,
    executable(
      'test_runtime_' + topic,
      'test_' + topic + '.c',
      link_with: runtime_support,
      dependencies: runtime_dependencies,
    ),
    suite: 'runtime',
    timeout: 180,
  )
endforeach

if have_cuda and sim_libraries.length() > 0
  test(
    'runtime_cuda',
    executable(
      'test_runtime_cuda',
      'test_cuda.c',
      c_args: '-DSIMULATED_CUDART="@0@"'.format(sim_libraries[0].full_path()),
      link_with: runtime_support,
      dependencies: runtime_dependencies + [cuda_headers_dep],
    ),
    env: {'LD_LIBRARY_PATH': sim_dir},
    depends: sim_libraries,
    suite: 'runtime',
    timeout: 180,
  )
endif
