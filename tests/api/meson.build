# The public functions, on each device.

# api_costs.c counts the library's calls to these.
wrap_allocators = []
foreach name : ['malloc', 'calloc', 'realloc', 'posix_memalign', 'aligned_alloc', 'mmap', 'mmap64']
  wrap_allocators += '-Wl,--wrap=' + name
endforeach

api_sources = files(
  'api_binding.c',
  'api_conventions.c',
  'api_costs.c',
  'api_dims.c',
  'api_dumps.c',
  'api_eager.c',
  'api_errors.c',
  'api_host.c',
  'api_languages.c',
  'api_serving.c',
  'api_state.c',
  'api_streams.c',
  'api_strides.c',
  'test_api.c',
)
device_tests += {
  'name': 'api',
  'places': ['cpu'] + other_places,
  'program': executable('test_api', api_sources, dependencies: support_dep, link_args: wrap_allocators),
}

subdir('parameters')
