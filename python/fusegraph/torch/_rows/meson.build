row_files = [
  '__init__.py',
  'attention.py',
  'draws.py',
  'elementwise.py',
  'factories.py',
  'images.py',
  'indexing.py',
  'layer_tools.py',
  'layers.py',
  'lists.py',
  'movement.py',
  'norms.py',
  'operands.py',
  'pools.py',
  'products.py',
  'reductions.py',
  'special.py',
]
foreach name : row_files
  python_package += fs.copyfile(name)
endforeach
if install_python
  python_installation.install_sources(row_files, subdir: 'fusegraph/torch/_rows')
endif
