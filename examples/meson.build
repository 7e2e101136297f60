# Each example, and the lines that it must print.
example_outputs = {
  'mul_square_add': ['2 8 18 32'],
  'eager': ['1.41421 3 100 after 11 steps'],
  'parameters': ['mean of 1: 1 10', 'mean of 3: 2 20', 'mean of 6: 3.5 35'],
}

foreach example_name, example_lines : example_outputs
  example = executable(example_name, example_name + '.c', dependencies: fusegraph_dep)
  test(
    'example_' + example_name,
    python,
    args: [files('../scripts/expect_output.py'), example, example_lines],
    env: {'FUSEGRAPH_CACHE_DIR': meson.current_build_dir() / 'cache'},
    suite: 'examples',
    timeout: 120,
  )
endforeach
