# The test suite. support/harness.h lists the environment variables that the device tests read.

sim_libraries = []
if have_cuda
  subdir('sim')
endif
subdir('support')
subdir('engine')

foreach folder : ['math', 'graph', 'gradients', 'formats', 'runtime', 'compiler', 'parameters', 'cli']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
