project(
  'fusegraph',
  'c',
  version: '0.2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release', 'b_ndebug=if-release'],
)

cc = meson.get_compiler('c')
fs = import('fs')
python = find_program('python3')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DFG_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off',
  language: 'c',
)

m_dep = cc.find_library('m', required: false)
dl_dep = dependency('dl')
threads_dep = dependency('threads')
cmocka_dep = dependency('', required: false)
if not meson.is_subproject()
  cmocka_dep = dependency('cmocka', required: get_option('tests'))
endif

python_option = get_option('python').disable_auto_if(meson.is_subproject())
# A wheel's build names its interpreter; any other takes python3 from the path.
python_installation = import('python').find_installation(
  'python3',
  pure: false,
  required: python_option,
)
python_dep = dependency('', required: false)
if python_installation.found() and python_installation.language_version().version_compare('>=3.10')
  python_dep = python_installation.dependency(required: false)
endif
# NumPy's headers come from the environment that ./dev makes, or else from that interpreter.
numpy_include = ''
if python_dep.found()
  dev_python = meson.project_build_root() / 'venv/bin/python'
  foreach interpreter : (fs.exists(dev_python) ? [dev_python] : []) + [python_installation]
    if numpy_include == ''
      query = 'import numpy; print(numpy.get_include())'
      numpy_include = run_command(interpreter, '-c', query, check: false).stdout().strip()
    endif
  endforeach
endif
have_python = python_option.require(
  python_dep.found() and cc.has_header('Python.h', dependencies: python_dep),
  error_message: 'no Python 3.10 or later with its headers',
).require(numpy_include != '', error_message: 'NumPy is not installed').allowed()
install_python = get_option('python').enabled()

# Only the header is needed, as the library is opened on first use. But a wheel links it, because
# auditwheel bundles only what is linked.
link_json = get_option('link_json')
json_dep = dependency('jansson', required: link_json ? true : get_option('json'))
json_headers_dep = json_dep.partial_dependency(compile_args: true, includes: true)

subdir('src/runtime/cuda')

feature_arguments = []
foreach name, found : {'CUBLASLT': have_cublaslt, 'CUDNN': have_cudnn, 'JSON': json_dep.found()}
  feature_arguments += found ? ['-DFG_HAVE_' + name] : []
endforeach

library_deps = [m_dep, dl_dep, threads_dep]
if link_json
  feature_arguments += '-DFG_LINK_JSON'
  library_deps += json_dep
endif
public_include = include_directories('include')
subdir('src')
subdir('tools')
if not meson.is_subproject()
  subdir('examples')
endif
if have_python
  subdir('python')
endif
if cmocka_dep.found()
  subdir('tests')
endif

summary(
  {
    'CUDA': have_cuda,
    'cuBLASLt': have_cublaslt,
    'cuDNN': have_cudnn,
    'JSON': json_dep.found(),
    'Python': have_python,
    'tests': cmocka_dep.found(),
  },
  bool_yn: true,
)
