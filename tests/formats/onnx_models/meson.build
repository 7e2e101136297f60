# Tests of ONNX models, through the Python package. Each run is [name, place, shard, arguments].

onnx_folder = meson.current_source_dir()
node_suite = onnx_folder / 'test_node_suite.py'
named_suite = onnx_folder / 'test_named_node_suite.py'
onnx_runs = [
  ['nodes_1', 'cpu', '1/2', [node_suite, named_suite]],
  ['nodes_2', 'cpu', '2/2', [node_suite]],
  ['models', 'cpu', '1/1', [onnx_folder, '--ignore', node_suite, '--ignore', named_suite]],
]
spread = [onnx_folder / 'test_transformer.py', onnx_folder / 'test_as_graph.py']
foreach place : ['cuda', 'gpu']
  onnx_runs += [['spread', place, '1/1', [node_suite] + spread]]
endforeach
# On the CPU the other runs are interpreted.
onnx_runs += [['compiled', 'cpu', '1/1', spread]]

foreach run : onnx_runs
  place = run[1]
  launcher = pytest_launchers['onnx_' + place]
  interprets = place == 'cpu' and run[0] != 'compiled'
  variables = environment({
    'FUSEGRAPH_COMPILE': interprets ? 'never' : 'wait',
    'FUSEGRAPH_TEST_DEVICE': place == 'cpu' ? 'cpu' : 'cuda',
    'FUSEGRAPH_TEST_SIMULATED': place == 'cuda' ? '1' : '0',
    'FUSEGRAPH_TEST_SHARD': run[2],
    'FUSEGRAPH_TEST_CACHE': meson.current_build_dir() / 'cache_' + place,
    'FUSEGRAPH_TEST_COMMAND': fusegraph_command.full_path(),
  })
  if place == 'cuda' and sim_libraries.length() > 0
    variables.prepend('LD_LIBRARY_PATH', sim_dir)
  endif
  test(
    'onnx_@0@_@1@'.format(run[0], place),
    launcher['program'],
    args: launcher['args'] + run[3],
    env: variables,
    depends: launcher['depends'] + [fusegraph_command],
    suite: ['onnx'] + (interprets ? ['interpreted'] : []),
    # These are among the longest, so they start first.
    priority: 1,
    timeout: 900,
  )
endforeach
