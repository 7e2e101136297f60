# Devices, executables, options and tensors, with kernels written by hand.

runtime_dependencies = [internal_dep, cmocka_dep, threads_dep, dl_dep]
runtime_support = static_library(
  'runtime_support',
  ['matmul_rig.c', 'support.c'],
  dependencies: runtime_dependencies,
)

runtime_topics = ['context', 'cpu', 'executable', 'tensor']
foreach topic : runtime_topics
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

test(
  'runtime_chains',
  executable('test_runtime_chains', 'test_chains.c', dependencies: support_dep),
  env: environments[cpu_place],
  suite: ['runtime', 'threads'],
  timeout: 300,
)

foreach topic : ['builtins', 'byte_kernels', 'byte_products']
  test(
    'runtime_' + topic,
    executable('test_runtime_' + topic, 'test_' + topic + '.c', dependencies: support_dep),
    env: environments[cpu_place],
    suite: ['runtime', 'threads'],
    timeout: 300,
  )
endforeach

runtime_matmuls = executable(
  'test_runtime_matmuls',
  'test_matmuls.c',
  link_with: runtime_support,
  dependencies: runtime_dependencies,
)

if have_cuda and sim_libraries.length() > 0
  runtime_simulated = have_cublaslt ? {'matmuls_cuda': runtime_matmuls} : {}
  runtime_cuda_topics = ['cuda', 'releases'] + (have_cublaslt ? ['cublaslt', 'guest'] : [])
  foreach topic : runtime_cuda_topics + (have_cudnn ? ['cudnn'] : [])
    runtime_simulated += {
      topic: executable(
        'test_runtime_' + topic,
        'test_' + topic + '.c',
        c_args: '-DSIMULATED_CUDART="@0@"'.format(sim_libraries[0].full_path()),
        link_with: runtime_support,
        dependencies: runtime_dependencies + [cuda_headers_dep],
      ),
    }
  endforeach
  foreach topic, program : runtime_simulated
    test(
      'runtime_' + topic,
      program,
      args: 'cuda',
      env: {'LD_LIBRARY_PATH': sim_dir},
      depends: sim_libraries,
      suite: 'runtime',
      timeout: 180,
    )
  endforeach
  test(
    'runtime_installations',
    python,
    args: ['-B', files('test_installations.py'), '--verbose'],
    env: {
      'FUSEGRAPH_TEST_COMMAND': fusegraph_command.full_path(),
      'FUSEGRAPH_TEST_SIM_DIR': sim_dir,
      'FUSEGRAPH_TEST_TOOLKIT': cuda_path,
    },
    depends: [fusegraph_command] + sim_libraries + sim_other_libraries,
    suite: 'runtime',
    timeout: 180,
  )
endif

subdir('host')
