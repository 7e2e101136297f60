# Each folder adds its own `sources`. They are in the order of docs/contributing/architecture.md.
folders = ['base', 'graph', 'reference', 'formats', 'fusion', 'codegen', 'runtime', 'compile', 'export', 'api']
# These walk graphs and not tensors. Most of their code runs once, so it gains little from -O3.
compact_folders = ['graph', 'formats', 'fusion', 'codegen', 'compile', 'export']
compact_sources = []
fast_sources = []
foreach folder : folders
  sources = []
  subdir(folder)
  if folder in compact_folders
    compact_sources += sources
  else
    fast_sources += sources
  endif
endforeach

private_include = include_directories('.')
# Kernels rest on unrolling, so even a debug build optimises them. A sanitizer's checks of each pointer
# would then take minutes to compile, so those are left to ASan, which calls its own out of line.
kernel_arguments = ['-O2', '-g0']
if get_option('b_sanitize').contains('undefined')
  kernel_arguments += cc.get_supported_arguments(
    '-fno-sanitize=null,alignment,object-size,pointer-overflow,bounds',
    '-fno-sanitize-address-use-after-scope',
    '--param=asan-instrumentation-with-call-threshold=0',
  )
endif
inner_kernels = static_library(
  'inner_kernels',
  inner_kernel_sources,
  c_args: kernel_arguments,
  include_directories: private_include,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
handler_objects = []
foreach set, arguments : instruction_sets
  foreach width : ['1', '2', '4', '8']
    name = '@0@_handlers_@1@'.format(set, width)
    handler_objects += static_library(
      name,
      handler_source,
      c_args: [kernel_arguments, handler_arguments, arguments, '-DLANE_BYTES=' + width, '-DHANDLERS=fgi_' + name],
      include_directories: private_include,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: true)
  endforeach
endforeach
library_settings = {
  'c_args': cuda_definitions + feature_arguments,
  'include_directories': [public_include, private_include],
  'dependencies': library_deps + [json_headers_dep] + (have_cuda ? [cuda_headers_dep] : []),
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}
compact = static_library(
  'compact',
  compact_sources,
  override_options: get_option('optimization') in ['2', '3'] ? ['optimization=s'] : [],
  kwargs: library_settings,
)
static_lib = static_library(
  'fusegraph',
  fast_sources,
  objects: [
    inner_kernels.extract_all_objects(recursive: true),
    compact.extract_all_objects(recursive: true),
    handler_objects,
  ],
  install: not meson.is_subproject(),
  kwargs: library_settings,
)

# Releases only add to the interface, so the soname stays the same whatever the project's version.
# The rest of the file's name grows with each release, for ldconfig to pick the newest.
soversion = 1
release = meson.project_version().split('.')
release_number = 100 * release[0].to_int() + release[1].to_int()
# A subproject is the kind of library that its parent asks for, and installs only what the parent's
# programs need to run.
link_shared = meson.is_subproject() and get_option('default_library') != 'static'
# Packed relocations take a thirtieth of the room. The C library must be able to load them.
packed_relocations = cc.get_supported_link_arguments(
  cc.has_header_symbol('elf.h', 'DT_RELR') ? ['-Wl,-z,pack-relative-relocs'] : [],
)
if link_shared or not meson.is_subproject()
  shared_lib = shared_library(
    'fusegraph',
    objects: static_lib.extract_all_objects(recursive: true),
    # For the uninstalled .pc file.
    include_directories: public_include,
    dependencies: library_deps,
    link_args: packed_relocations,
    soversion: soversion,
    version: '@0@.@1@.@2@'.format(soversion, release_number, release[2]),
    install: true,
  )
  alias_target('shared-library', shared_lib)
endif

# Meson links what the library needs. Naming it here would also compile users' code with -pthread.
fusegraph_dep = declare_dependency(
  link_with: link_shared ? shared_lib : static_lib,
  include_directories: public_include,
)
meson.override_dependency('fusegraph', fusegraph_dep)

if not meson.is_subproject()
  install_subdir(
    '../include',
    install_dir: get_option('includedir'),
    strip_directory: true,
    install_tag: 'devel',
  )
  # Given the static library, Meson would require the packages that only lent their headers.
  import('pkgconfig').generate(
    shared_lib,
    description: 'Fuses tensor ops into few kernels, for NVIDIA GPUs and CPUs',
    libraries_private: library_deps,
  )
endif

internal_dep = declare_dependency(
  compile_args: feature_arguments,
  dependencies: [fusegraph_dep] + library_deps,
  include_directories: private_include,
)
