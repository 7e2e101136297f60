# Graph text, DOT, .npy and ONNX files.
formats_fixture = static_library(
  'formats_fixture',
  'fixture.c',
  dependencies: [internal_dep, cmocka_dep],
)
foreach formats_topic : ['reader', 'extents', 'writer', 'npy']
  formats_test = executable(
    'test_' + formats_topic,
    'test_' + formats_topic + '.c',
    link_with: formats_fixture,
    dependencies: [internal_dep, cmocka_dep],
  )
  test(formats_topic, formats_test, suite: 'formats', timeout: 300)
endforeach

onnx_bytes = static_library('onnx_bytes', 'onnx_bytes.c', dependencies: [internal_dep, cmocka_dep])
onnx_wrapping = {'memory': ['-Wl,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=mmap64,--wrap=munmap']}
foreach onnx_topic : ['model', 'damage', 'external', 'memory', 'training']
  onnx_test = executable(
    'test_onnx_' + onnx_topic,
    'test_onnx_' + onnx_topic + '.c',
    link_with: [onnx_bytes, formats_fixture],
    link_args: onnx_wrapping.get(onnx_topic, []),
    dependencies: [internal_dep, cmocka_dep],
  )
  test('onnx_' + onnx_topic, onnx_test, suite: 'formats', timeout: 300)
endforeach

# Through the command. The sanitizers' shadow memory would not fit under the cap of `limits`.
foreach formats_topic : ['names'] + (get_option('b_sanitize') == 'none' ? ['limits'] : [])
  test(
    formats_topic,
    python,
    args: ['-B', files('test_' + formats_topic + '.py'), '--verbose'],
    env: {
      'FUSEGRAPH_COMPILE': 'never',
      'FUSEGRAPH_TEST_COMMAND': fusegraph_command.full_path(),
      'FUSEGRAPH_TEST_WORKLOADS': meson.project_source_root() / 'tools/workloads',
      'FUSEGRAPH_TEST_HAVE_JSON': json_dep.found() ? '1' : '0',
      'PYTHONPATH': [meson.current_source_dir() / '../tools', meson.current_source_dir() / 'fuzz'],
    },
    depends: fusegraph_command,
    suite: ['formats', 'interpreted'],
    timeout: 300,
  )
endforeach

subdir('fuzz')
