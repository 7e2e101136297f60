# Tests of the Python package, and of the harness that times it beside its peers.
# Each run is [topic, place]; run.py finds an interpreter with pytest.

# How a run starts, for each suite and place, here and in ../formats/onnx_models. Where something is missing,
# it is a command that skips and says why, and ignores pytest's arguments.
pytest_launchers = {}
foreach suite : ['python', 'onnx']
  foreach place : ['cpu', 'cuda', 'gpu']
    missing = ''
    if not have_python
      missing = 'no Python 3.10 or later with its headers and NumPy was found'
    elif place != 'cpu' and not have_cuda
      missing = 'this build has no CUDA toolkit'
    elif place == 'cuda' and sim_libraries.length() == 0
      missing = 'the simulated GPU was not built'
    endif

    if missing != ''
      launcher = {
        'program': python,
        'args': ['-c', 'print("skipped: @0@"); raise SystemExit(77)'.format(missing)],
        'depends': [],
      }
    else
      launcher = {
        'program': python_installation,
        'args': ['-B', files('run.py'), meson.project_build_root()],
        'depends': python_package + (place == 'cuda' ? sim_libraries : []),
      }
    endif
    pytest_launchers += {suite + '_' + place: launcher}
  endforeach
endforeach

python_runs = [['streams', 'cuda'], ['streams', 'gpu'], ['arrays', 'cuda'], ['numbers', 'cuda'], ['peers', 'cpu']]
python_runs += [['weights', 'cpu'], ['weights', 'cuda'], ['dims', 'cpu'], ['dims', 'cuda']]
python_runs += [['generate', 'cpu'], ['generate', 'cuda'], ['classify', 'cpu']]
python_runs += [['flags', 'cpu'], ['flags', 'cuda']]
python_runs += [['array_ops', 'cpu']]
python_runs += [['scans', 'cpu'], ['export', 'cpu']]
python_runs += [['strides', 'cpu'], ['strides', 'cuda']]
python_runs += [['memory', 'cpu'], ['memory', 'cuda']]
python_runs += [['torch_host', 'cuda']]
python_runs += [['numpy', 'cpu'], ['transforms', 'cpu']]
foreach topic : [
  'jit', 'ops', 'dtypes', 'arrays', 'libraries', 'training', 'gradients',
  'programs', 'profile', 'threads', 'docs', 'released', 'numbers', 'guards', 'imports',
]
  python_runs += [[topic, 'cpu']]
endforeach

# On the CPU the other topics are interpreted.
compiled_topics = ['jit', 'peers', 'profile', 'programs', 'released', 'threads']

foreach run : python_runs
  place = run[1]
  interprets = place == 'cpu' and run[0] not in compiled_topics
  launcher = pytest_launchers['python_' + place]
  target = run[0] == 'peers' ? meson.current_source_dir() / '../peers' : files('test_' + run[0] + '.py')
  test(
    'python_@0@_@1@'.format(run[0], place),
    launcher['program'],
    args: launcher['args'] + [target],
    env: environments[interprets ? 'interpreted' : place],
    depends: launcher['depends'] + (run[0] == 'generate' ? [generate_example] : []),
    suite: ['python'] + (interprets ? ['interpreted'] : []),
    timeout: 300,
  )
endforeach
