# The index algebra, the passes with the reasons that they report, and what networks of convolutions become.

foreach name : ['index', 'networks', 'passes']
  test(
    'fusion_' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: support_dep),
    env: environments[cpu_place],
    suite: 'fusion',
    timeout: 180,
  )
endforeach
