package_files = [
  '__init__.py',
  '__main__.py',
  '_apply.py',
  '_attributes.py',
  '_constants.py',
  '_context.py',
  '_core.pyi',
  '_creation.py',
  '_custom.py',
  '_dtypes.py',
  '_eager.py',
  '_elementwise.py',
  '_errors.py',
  '_extents.py',
  '_gradients.py',
  '_guards.py',
  '_indexing.py',
  '_jit.py',
  '_libraries.py',
  '_manipulation.py',
  '_numbers.py',
  '_onnx_source.py',
  '_operators.py',
  '_ops.py',
  '_parameters.py',
  '_products.py',
  '_profile.py',
  '_program.py',
  '_pullback.py',
  '_reads.py',
  '_reductions.py',
  '_scans.py',
  '_tensor.py',
  '_trace.py',
  '_trees.py',
  '_type_info.py',
  '_updates.py',
  '_weights.py',
  'onnx.py',
  'py.typed',
]

python_package = [
  python_installation.extension_module(
    '_core',
    extension_sources,
    c_args: '-isystem' + numpy_include,
    dependencies: [fusegraph_dep, python_dep],
    # The module exports its init function alone, so it cannot clash with a shared libfusegraph.
    link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
    gnu_symbol_visibility: 'hidden',
    subdir: 'fusegraph',
    install: install_python,
    install_tag: 'python-runtime',
  ),
  # The command again, inside the package, where __main__.py runs it.
  executable(
    '_command',
    objects: fusegraph_command.extract_all_objects(recursive: false),
    link_with: tool_support,
    dependencies: tool_dependencies,
    install: install_python,
    install_dir: python_installation.get_install_dir() / 'fusegraph',
    install_tag: 'python-runtime',
  ),
]
foreach name : package_files
  python_package += fs.copyfile(name)
endforeach
if install_python
  python_installation.install_sources(package_files, subdir: 'fusegraph')
endif
subdir('torch')
