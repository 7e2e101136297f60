# Tests of the fusegraph command and the larger examples, run as a user runs them.

cli_environment = {
  'FUSEGRAPH_TEST_COMMAND': fusegraph_command.full_path(),
  'FUSEGRAPH_TEST_WORKLOADS': meson.project_source_root() / 'tools/workloads',
  'FUSEGRAPH_TEST_HAVE_CUDA': have_cuda ? '1' : '0',
  'FUSEGRAPH_TEST_HAVE_JSON': json_dep.found() ? '1' : '0',
  'FUSEGRAPH_TEST_EXAMPLES': meson.project_build_root() / 'examples',
  'FUSEGRAPH_TEST_SIM_DIR': sim_libraries.length() > 0 ? sim_dir : '',
}
foreach cli_topic : ['usage', 'run', 'dump', 'profile', 'ports', 'bench', 'parameters', 'examples']
  compiles = cli_topic in ['run', 'bench']
  test(
    'command_' + cli_topic,
    python,
    args: ['-B', files('test_' + cli_topic + '.py'), '--verbose'],
    env: cli_environment + {'FUSEGRAPH_COMPILE': compiles ? '' : 'never'},
    depends: [fusegraph_command, matmul_command] + tested_examples + sim_libraries,
    suite: ['cli'] + (compiles ? [] : ['interpreted']),
    timeout: 300,
  )
endforeach
