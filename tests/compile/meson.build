# The toolchains and the kernel cache, with kernels written by hand, and compiles in the background.

foreach topic : ['background', 'cache', 'compiler', 'disk_cache']
  test(
    'compile_' + topic,
    executable(
      'test_' + topic,
      'test_' + topic + '.c',
      link_with: runtime_support,
      dependencies: runtime_dependencies,
    ),
    suite: 'compile',
    timeout: 180,
  )
endforeach
