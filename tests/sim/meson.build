# The simulated GPU: stand-ins for CUDA's libraries, and their tests. See docs/contributing/simulator.md.

sim_dir = meson.current_build_dir()
sim_libraries = []

sim_compiler = find_program('g++', 'c++', required: false)
if not sim_compiler.found()
  warning('the simulated GPU needs g++ to compile kernels; it is not built')
  subdir_done()
endif

sim_major = '@0@'.format(
  meson.get_compiler('c').get_define(
    'CUDART_VERSION',
    prefix: '#include <cuda_runtime_api.h>',
    dependencies: cuda_headers_dep,
  ).to_int() / 1000,
)
sim_arguments = [
  '-DSIM_CUDA_MAJOR="@0@"'.format(sim_major),
  '-DSIM_TOOLKIT_DIR="@0@"'.format(cuda_library_dir),
  '-DSIM_COMPILER="@0@"'.format(sim_compiler.full_path()),
  '-DSIM_COMPILER_DIR="@0@"'.format(import('fs').parent(sim_compiler.full_path())),
  '-DSIM_KERNEL_DIR="@0@"'.format(meson.current_source_dir() / 'kernel'),
  '-DSIM_CACHE_DIR="@0@"'.format(sim_dir / 'modules'),
]
sim_dependencies = [cuda_headers_dep, dl_dep, threads_dep]

# This code switches stacks and abandons frames, which sanitizers cannot follow. It also runs at
# every memory access of a kernel, so it is optimised in every build.
sim_executor = static_library(
  'sim_executor',
  files('cudart/access.c', 'cudart/execute.c', 'cudart/fiber.c', 'cudart/matrices.c'),
  c_args: ['-fno-sanitize=all', '-O2'],
  dependencies: sim_dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

sim_sources = {
  'cudart': files(
    'cudart/capture.c',
    'cudart/copy.c',
    'cudart/count.c',
    'cudart/current.c',
    'cudart/device.c',
    'cudart/graph.c',
    'cudart/library.c',
    'cudart/memory.c',
    'cudart/module.c',
    'cudart/queue.c',
    'cudart/state.c',
    'image.c',
  ),
  'nvrtc': files('image.c', 'nvrtc/nvrtc.c', 'nvrtc/translate.c'),
}
if have_cublaslt
  sim_sources += {
    'cublasLt': files('cublasLt/compute.c', 'cublasLt/matmul.c', 'cublasLt/objects.c', 'elements.c'),
  }
endif
if have_cudnn
  sim_sources += {
    'cudnn_graph': files(
      'cudnn/compute.c',
      'cudnn/engines.c',
      'cudnn/objects.c',
      'cudnn/rules.c',
      'elements.c',
    ),
  }
endif
# These compute on the host, and queue their work in cudart.
sim_computing = ['cublasLt', 'cudnn_graph']

sim_linking = {
  # The device's state lasts as long as the process, whoever calls dlclose.
  'link_args': '-Wl,-z,nodelete',
  'dependencies': sim_dependencies + [m_dep],
  'gnu_symbol_visibility': 'hidden',
  # Clang leaves a sanitizer's runtime to the executable.
  'override_options': ['b_lundef=false'],
}
sim_cores = {}
foreach sim_name, sim_files : sim_sources
  sim_cores += {
    sim_name: static_library(
      'sim_' + sim_name,
      sim_files,
      c_args: sim_name in sim_computing ? ['-O2'] : sim_arguments,
      link_whole: sim_name == 'cudart' ? [sim_executor] : [],
      dependencies: sim_dependencies,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ),
  }
  sim_libraries += shared_library(
    sim_name,
    sim_name == 'cudart' ? files('cudart/release.c') : [],
    soversion: sim_name == 'cudnn_graph' ? '9' : sim_major,
    link_whole: sim_cores[sim_name],
    link_with: sim_name in sim_computing ? [sim_libraries[0]] : [],
    kwargs: sim_linking,
  )
endforeach

# The driver brings the other stand-ins with it, so that no real library is found before them.
sim_libraries += shared_library(
  'cuda',
  'cuda/driver.c',
  soversion: 1,
  link_with: sim_libraries,
  dependencies: sim_dependencies,
  override_options: ['b_lundef=false', 'b_asneeded=false'],
)
subdir('other')

sim_nvcc = configure_file(
  input: 'nvcc.py',
  output: 'nvcc',
  configuration: {
    'COMPILER': sim_compiler.full_path(),
    'HEADERS': cuda_path / 'include',
    'KERNEL_DIR': meson.current_source_dir() / 'kernel',
  },
)

if cmocka_dep.found()
  sim_instructions = meson.project_source_root() / 'src/codegen/cuda/helpers/instructions.h'
  sim_topics = ['capture', 'counting', 'faults', 'kernels', 'matrices', 'runtime']
  sim_topics += have_cublaslt ? ['products'] : []
  sim_topics += have_cudnn ? ['convolutions', 'descriptors'] : []
  foreach sim_name : sim_topics
    test(
      'sim_' + sim_name,
      executable(
        'test_' + sim_name,
        files('tests/support.c', 'tests/test_@0@.c'.format(sim_name)),
        sim_name in ['convolutions', 'descriptors'] ? files('tests/convolution.c') : [],
        c_args: '-DINSTRUCTIONS="@0@"'.format(sim_instructions),
        link_with: sim_libraries,
        dependencies: sim_dependencies + [cmocka_dep],
      ),
      env: {'LD_LIBRARY_PATH': sim_dir},
      suite: 'sim',
      timeout: 180,
    )
  endforeach
  real_cudnn = cc.find_library('cudnn_graph', dirs: cuda_library_dir, required: false)
  if have_cudnn and real_cudnn.found() and get_option('b_sanitize') == 'none'
    test(
      'real_cudnn_descriptors',
      executable(
        'test_real_descriptors',
        files('tests/convolution.c', 'tests/test_descriptors.c'),
        dependencies: [cuda_headers_dep, cmocka_dep, real_cudnn],
      ),
      env: {'LD_LIBRARY_PATH': cuda_library_dir},
      suite: 'sim',
    )
  endif
endif
