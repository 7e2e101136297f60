# The test suite. Its folders mirror src/, and the others test the product as a whole.
# support/harness.h lists the environment variables that the device tests read.

sim_libraries = []
if have_cuda
  subdir('sim')
endif
subdir('support')

# A place is `cpu` (with compiled kernels), `interpreted` (the CPU without them), `reference`,
# `cuda` (the simulator) or `gpu` (a real one). Sanitizers cannot see into compiled kernels, so their
# build has those only in the tests of compiling. `./dev test-compiled` compiles for every test.
sanitized = get_option('b_sanitize') != 'none'
cpu_place = sanitized ? 'interpreted' : 'cpu'
other_places = ['reference', 'cuda', 'gpu']
every_place = [cpu_place] + other_places
environments = {}
foreach place : ['cpu', 'interpreted'] + other_places
  variables = environment({
    'FUSEGRAPH_COMPILE': place == 'interpreted' ? 'never' : 'wait',
    'FUSEGRAPH_TEST_DEVICE': {'gpu': 'cuda', 'interpreted': 'cpu'}.get(place, place),
    'FUSEGRAPH_TEST_SIMULATED': place == 'cuda' ? '1' : '0',
    'FUSEGRAPH_TEST_WORKLOADS': meson.project_source_root() / 'tools/workloads',
  })
  if place == 'cuda' and sim_libraries.length() > 0
    variables.prepend('LD_LIBRARY_PATH', sim_dir)
  endif
  environments += {place: variables}
endforeach

# The folders add programs that run in several places. Each is a dict with its `name` and `program`,
# and if they are not every place and the suite `device`, its `places` and `suites`.
device_tests = []

subdir('conformance')
subdir('install')
# An interpreter that was built without the sanitizers cannot load a module built with them.
if get_option('b_sanitize') == 'none' and not get_option('python').disabled()
  subdir('python')
  subdir('formats/onnx_models')
endif
foreach folder : ['graph', 'reference', 'formats', 'fusion', 'codegen', 'runtime', 'compile', 'api']
  subdir(folder)
endforeach
foreach folder : ['faults', 'tools', 'export', 'released']
  subdir(folder)
endforeach

foreach entry : device_tests
  foreach place : entry.get('places', every_place)
    missing = ''
    if not have_cuda and (place in ['cuda', 'gpu'] or entry.get('needs_nvrtc', false))
      missing = 'this build has no CUDA toolkit'
    elif place == 'cuda' and sim_libraries.length() == 0
      missing = 'the simulated GPU was not built'
    endif
    skip = ['-c', 'print("skipped: @0@"); raise SystemExit(77)'.format(missing)]
    test(
      entry['name'] + '_' + place,
      missing == '' ? entry['program'] : python,
      args: missing == '' ? [] : skip,
      env: environments[place],
      depends: place == 'cuda' ? sim_libraries : [],
      suite: entry.get('suites', ['device', place]),
      # The simulator's runs are the longest, so they start first.
      priority: place == 'cuda' ? 1 : 0,
      timeout: 900,
    )
  endforeach
endforeach
