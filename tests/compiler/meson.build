# The compiler's own parts: the index algebra, and the passes with the reasons that they report.

foreach name : ['index', 'passes']
  test(
    'compiler_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    env: engine_environments['cpu'],
    suite: 'compiler',
    timeout: 180,
  )
endforeach
