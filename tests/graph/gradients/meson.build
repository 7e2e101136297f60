# Gradients, once on each device. The conformance suite's random graphs check compiled ones on the CPU.

gradients_program = executable(
  'test_gradients',
  files('builders.c', 'differences.c', 'edges.c', 'extremes.c', 'test_gradients.c'),
  dependencies: support_dep,
)
device_tests += {'name': 'gradients', 'program': gradients_program, 'places': ['interpreted'] + other_places}
