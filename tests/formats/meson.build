# Graph text, DOT and .npy.
formats_fixture = static_library(
  'formats_fixture',
  'fixture.c',
  dependencies: [internal_dep, cmocka_dep],
)
foreach formats_topic : ['reader', 'writer', 'npy']
  formats_test = executable(
    'test_' + formats_topic,
    'test_' + formats_topic + '.c',
    link_with: formats_fixture,
    dependencies: [internal_dep, cmocka_dep],
  )
  test(formats_topic, formats_test, suite: 'formats', timeout: 300)
endforeach
